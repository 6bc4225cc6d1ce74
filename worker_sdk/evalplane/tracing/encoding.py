"""Spans as a serialised OTLP request. Such requests, joined end to end, are again one.

OpenTelemetry's encoder takes four times as long, and fails on some values that a user can set.
"""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import INVALID_SPAN_CONTEXT, SpanContext, SpanKind, Status, StatusCode

from evalplane import limits
from evalplane.free_text import storable
from evalplane.tracing import attributes

SHORT_VALUE_BYTES = 256

_KINDS = {kind: trace_pb2.Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
_LOCAL = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_STILL_OPEN = Status(StatusCode.ERROR, "still open when the run ended")
_FRAMING_BYTES = 16  # the most that tags and lengths add to a span
_MOST_HEADINGS = 256
_STAMP = (attributes.RUN_TRACE_ID,)  # for other exporters: a run's own spans go with its result
_STAMP_AND_CONTENT = _STAMP + attributes.CONTENT

# By the ids of a resource and a scope, which are slow to hash. A value keeps both alive.
_headings: dict[tuple[int, int], tuple[bytes, object]] = {}


class Export:
    """A request that spans are added to, up to the limit of its size."""

    def __init__(self, whole_bytes: int = limits.PAYLOAD_BYTES) -> None:
        self._whole_bytes = whole_bytes
        self._bytes = 0
        self._request = ExportTraceServiceRequest()
        self._by_heading: dict[bytes, Any] = {}

    def add(self, span: ReadableSpan, *, content: bool) -> None:
        """Past `whole_bytes`, a span loses its events and long values."""
        heading = _heading(span)
        if (siblings := self._by_heading.get(heading)) is None:
            if self._bytes + len(heading) > limits.PAYLOAD_BYTES:
                return
            self._bytes += self._request.MergeFromString(heading)
            siblings = self._request.resource_spans[-1].scope_spans[0].spans
            self._by_heading[heading] = siblings
        encoded = trace_pb2.Span()
        _write_span(encoded, span, _STAMP if content else _STAMP_AND_CONTENT)
        size = self._bytes + encoded.ByteSize() + _FRAMING_BYTES
        if size > self._whole_bytes:
            size = self._bytes + _shorten(encoded).ByteSize() + _FRAMING_BYTES
        if size <= limits.PAYLOAD_BYTES:
            self._bytes = size
            siblings.append(encoded)

    def serialised(self) -> bytes:
        return self._request.SerializeToString()


def stand_in_span_id(trace_id: int) -> int:
    """The parent that a run lends to the app's spans: its trace id's last half. No span has it."""
    return trace_id % 2**64 or 1


def outline(span: ReadableSpan) -> ReadableSpan:
    """The span without its events, its error's text, or any attribute that could quote an input."""
    pairs = (span.attributes or {}).items()
    return ReadableSpan(
        name=span.name,
        context=span.get_span_context(),
        parent=span.parent,
        resource=span.resource,
        attributes={key: value for key, value in pairs if key.startswith(attributes.OUTLINE)},
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _heading(span: ReadableSpan) -> bytes:
    """A request with the span's resource and scope, and no span."""
    resource, scope = span.resource, span.instrumentation_scope
    if known := _headings.get(key := (id(resource), id(scope))):
        return known[0]
    blank = ReadableSpan("", INVALID_SPAN_CONTEXT, resource=resource, instrumentation_scope=scope)
    request = encode_spans([blank])
    del request.resource_spans[0].scope_spans[0].spans[:]
    if len(_headings) >= _MOST_HEADINGS:
        _headings.clear()
    heading = request.SerializeToString()
    _headings[key] = heading, (resource, scope)
    return heading


def _write_span(into: trace_pb2.Span, span: ReadableSpan, left_out: tuple[str, ...]) -> None:
    context, parent, end_time = span.get_span_context(), span.parent, span.end_time
    assert context is not None
    _write_context(into, context)
    if parent and parent.span_id != stand_in_span_id(parent.trace_id):
        into.parent_span_id = parent.span_id.to_bytes(8)
    into.flags = _REMOTE if parent and parent.is_remote else _LOCAL
    into.name, into.kind = _text(str(span.name)), _KINDS[span.kind]
    into.start_time_unix_nano = span.start_time or 0
    into.end_time_unix_nano = end_time or time.time_ns()
    status = span.status if end_time else _STILL_OPEN
    if status.status_code is not StatusCode.UNSET:
        into.status.code = status.status_code.value
        into.status.message = storable(status.description or "")
    _write_pairs(into.attributes, span.attributes, left_out)
    for event in span.events:
        added = into.events.add(name=storable(str(event.name)), time_unix_nano=event.timestamp)
        _write_pairs(added.attributes, event.attributes, left_out)
    for link in span.links:
        linked = into.links.add(flags=_REMOTE if link.context.is_remote else _LOCAL)
        _write_context(linked, link.context)
        _write_pairs(linked.attributes, link.attributes, left_out)


def _write_context(into: trace_pb2.Span | trace_pb2.Span.Link, context: SpanContext) -> None:
    into.trace_id, into.span_id = context.trace_id.to_bytes(16), context.span_id.to_bytes(8)
    if state := context.trace_state:
        into.trace_state = state.to_header()


def _write_pairs(into: Any, pairs: Mapping[str, Any] | None, left_out: tuple[str, ...]) -> None:
    for key in pairs or ():
        if not (isinstance(key, str) and key.startswith(left_out)):
            pair = into.add()
            pair.key = _text(str(key))
            _write_value(pair.value, pairs[key])  # type: ignore[index]


def _write_value(into: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        into.string_value = _text(value)
    elif isinstance(value, bool):
        into.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        into.int_value = value
    elif isinstance(value, float):
        into.double_value = value
    elif isinstance(value, bytes):
        into.bytes_value = value
    elif isinstance(value, Mapping):
        into.kvlist_value.SetInParent()
        _write_pairs(into.kvlist_value.values, value, ())
    elif isinstance(value, Sequence):
        into.array_value.SetInParent()
        for element in value:
            _write_value(into.array_value.values.add(), element)
    elif value is None:
        into.SetInParent()
    else:
        into.string_value = _text(str(value))


def _text(text: str) -> str:
    return text if text.isascii() and "\0" not in text else storable(text, sys.maxsize)


def _shorten(span: trace_pb2.Span) -> trace_pb2.Span:
    short = [pair for pair in span.attributes if pair.ByteSize() <= SHORT_VALUE_BYTES]
    span.dropped_attributes_count = len(span.attributes) - len(short)
    span.dropped_events_count = len(span.events)
    del span.attributes[:], span.events[:]
    span.attributes.extend(short)
    return span
