"""A span as a serialised OTLP request. Such requests, joined end to end, are again one."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status, StatusCode

from evalplane.free_text import storable
from evalplane.tracing import attributes

SHORT_VALUE_BYTES = 256


def stand_in_span_id(trace_id: int) -> int:
    """The parent that a run lends to the app's spans: its trace id's last half. No span has it."""
    return trace_id % 2**64 or 1


def encode(span: ReadableSpan, *, content: bool, room: int) -> bytes:
    """A span that needs more than `room` bytes loses its events and long values."""
    request = encode_spans([_sendable(span, () if content else attributes.CONTENT)])
    if request.ByteSize() > room:
        encoded = request.resource_spans[0].scope_spans[0].spans[0]
        short = [pair for pair in encoded.attributes if pair.ByteSize() <= SHORT_VALUE_BYTES]
        encoded.dropped_attributes_count = len(encoded.attributes) - len(short)
        encoded.dropped_events_count = len(encoded.events)
        del encoded.attributes[:], encoded.events[:]
        encoded.attributes.extend(short)
    return request.SerializeToString()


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


def _sendable(span: ReadableSpan, left_out: tuple[str, ...]) -> ReadableSpan:
    def kept(pairs: Mapping[str, Any] | None) -> Any:
        return _clean(
            {key: one for key, one in (pairs or {}).items() if not key.startswith(left_out)}
        )

    parent, status = span.parent, span.status
    if parent and parent.span_id == stand_in_span_id(parent.trace_id):
        parent = None
    if span.end_time is None:
        status = Status(StatusCode.ERROR, "still open when the run ended")
    return ReadableSpan(
        name=storable(str(span.name)),
        context=span.get_span_context(),
        parent=parent,
        resource=span.resource,
        attributes=kept(span.attributes),
        events=[
            Event(storable(str(event.name)), kept(event.attributes), event.timestamp)
            for event in span.events
        ],
        links=[Link(link.context, kept(link.attributes)) for link in span.links],
        kind=span.kind,
        status=Status(status.status_code, status.description and storable(status.description)),
        start_time=span.start_time,
        end_time=span.end_time or time.time_ns(),
        instrumentation_scope=span.instrumentation_scope,
    )


def _clean(value: Any) -> Any:
    """Spell out what protobuf or a database would refuse."""
    if isinstance(value, str):
        return storable(value, sys.maxsize)
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, list | tuple):
        return [_clean(element) for element in value]
    if isinstance(value, dict):
        return {_clean(key): _clean(element) for key, element in value.items()}
    return value
