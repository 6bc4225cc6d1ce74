"""Reads OTLP spans. No I/O."""

import base64
import contextlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from evalplane import limits
from evalplane.free_text import storable

_MOST_TOKENS = 10**12
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR

# Each under its present name first, and then its older ones.
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
)
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_CACHE_READS = ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens")
_CACHE_WRITES = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
)
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_PROVIDER = ("gen_ai.provider.name", "gen_ai.system")
_SESSION = ("session.id", "gen_ai.conversation.id")

_NAMING = ("evalplane.subject", "evalplane.version", "evalplane.run.grading", "service.name")
_RUN = "evalplane.run.trace_id"
_READ = frozenset(
    _INPUT_TOKENS + _OUTPUT_TOKENS + _CACHE_READS + _CACHE_WRITES + _MODEL + _PROVIDER + _SESSION
).union(_NAMING, ["gen_ai.response.id"])

Attributes = dict[str, AnyValue]


class Span(NamedTuple):
    """The columns of `spans` that follow its key."""

    span_id: bytes
    parent_id: bytes
    name: str
    started_at: float
    ended_at: float
    failed: bool
    subject: str
    version: int | None
    session: str
    response_id: str
    model: str
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None = None
    service: str = ""
    otlp: bytes = b""


class Call(NamedTuple):
    """What a price depends on, beside the span's model and tokens."""

    provider: str
    cache_reads: int
    cache_writes: int


Arrival = tuple[Span, Call | None]


@dataclass
class Batch:
    by_trace: dict[bytes, list[Arrival]] = field(default_factory=lambda: defaultdict(list))
    rejected: Counter[str] = field(default_factory=Counter)  # spans, by cause


def read(request: ExportTraceServiceRequest, into_trace: bytes | None = None) -> Batch:
    batch, room = Batch(), math.inf if into_trace is None else limits.SPANS_PER_TRACE
    keys = _READ if into_trace else _READ | {_RUN}
    # Slices, because iterating over a repeated field ends in an exception, which is slow.
    for resource_spans in request.resource_spans[:]:
        resource = _by_key(resource_spans.resource.attributes[:], keys)
        service = _text(resource, "service.name")
        for scope_spans in resource_spans.scope_spans[:]:
            for span in scope_spans.spans:
                if (room := room - 1) < 0:
                    return batch
                own, wire = _by_key(span.attributes[:], keys), span.SerializeToString()
                trace_id = into_trace or _run_trace_id(own) or span.trace_id
                if len(trace_id) != 16 or len(span.span_id) != 8 or not any(trace_id):
                    batch.rejected["a trace id needs 16 bytes and a span id 8"] += 1
                elif len(wire) > limits.PAYLOAD_BYTES:
                    batch.rejected["a span may have 16 MiB"] += 1
                else:
                    batch.by_trace[trace_id].append(_span(span, own, resource, service, wire))
    return batch


def plain_attributes(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    return {attribute.key: _plain(attribute.value) for attribute in attributes}


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    content = kind and getattr(value, kind)
    match kind:
        case "array_value":
            return [_plain(element) for element in value.array_value.values]
        case "kvlist_value":
            return plain_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "double_value" if not math.isfinite(value.double_value):
            return str(content)
    return content


def _span(
    span: trace_pb2.Span, own: Attributes, resource: Attributes, service: str, wire: bytes
) -> Arrival:
    parent_id = span.parent_span_id
    parent_id = parent_id[:8] if any(parent_id) else b""
    naming = own if parent_id or "evalplane.subject" in own else resource
    started_at = span.start_time_unix_nano / 1e9
    outline = (
        span.span_id,
        parent_id,
        storable(span.name, limits.NAME_CHARACTERS),
        started_at,
        max(started_at, span.end_time_unix_nano / 1e9),
        span.status.code == _ERROR,
    )
    meaning, call = _meaning(own, naming) if own or naming else _NO_MEANING
    return Span._make((*outline, *meaning, None, service, wire)), call


def _meaning(own: Attributes, naming: Attributes) -> tuple[tuple[Any, ...], Call | None]:
    """A span's columns from its subject to its output tokens."""
    subject = _text(naming, "evalplane.subject")
    version = subject and re.fullmatch("(?:.*@|v)?([0-9]{1,9})", _text(naming, "evalplane.version"))
    input_tokens, output_tokens = _count(own, _INPUT_TOKENS), _count(own, _OUTPUT_TOKENS)
    if "evalplane.run.grading" in own:  # what a grader spends is not the agent's
        input_tokens = output_tokens = None
    call = None
    if input_tokens is not None or output_tokens is not None:
        cached = (_count(own, names) or 0 for names in (_CACHE_READS, _CACHE_WRITES))
        call = Call(_text(own, *_PROVIDER), *cached)
    names = (_text(own, *_SESSION), _text(own, "gen_ai.response.id"), _text(own, *_MODEL))
    number = int(version[1]) if version else None
    return (subject, number, *names, input_tokens, output_tokens), call


def _by_key(attributes: Iterable[KeyValue], keys: frozenset[str]) -> Attributes:
    return {key: pair.value for pair in attributes if (key := pair.key) in keys}


def _text(attributes: Attributes, *names: str) -> str:
    for name in names:
        if name in attributes and (value := _plain(attributes[name])) not in (None, ""):
            return storable(str(value), 2 * limits.NAME_CHARACTERS)
    return ""


def _count(attributes: Attributes, names: tuple[str, ...]) -> int | None:
    for name in names:
        if name in attributes:
            with contextlib.suppress(TypeError, ValueError):
                if 0 <= (count := int(_plain(attributes[name]))) <= _MOST_TOKENS:
                    return count
    return None


def _run_trace_id(attributes: Attributes) -> bytes | None:
    named = _text(attributes, _RUN)
    return bytes.fromhex(named) if named and re.fullmatch("[0-9a-fA-F]{32}", named) else None


_NO_MEANING = _meaning({}, {})
