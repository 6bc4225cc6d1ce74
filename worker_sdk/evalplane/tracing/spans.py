"""Starting a subject's span, and recording values and errors on any span. None of it raises."""

import json
from typing import Protocol

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer

from evalplane.resolving import wire_key
from evalplane.tracing import attributes, runs
from evalplane.tracing.faults import contained
from evalplane.worker.run import Run, current_run

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=repr).encode


class Traced(Protocol):
    @property
    def tracer(self) -> Tracer: ...


def start_subject_span(
    plane: Traced,
    subject: str,
    *,
    name: str,
    version_id: str | None = None,
    session: str | None = None,
    input: object = ...,
    parent: Span | None = None,
    start_time: int | None = None,
    run: Run | None = None,
) -> Span:
    """Start the span of one use of `subject`, under `parent` or else the current span.

    It is not made current. `**run.trace` supplies `run`; `start_time` is in Unix nanoseconds.
    """
    span: Span = trace.INVALID_SPAN
    with contained():
        parent = parent or trace.get_current_span()
        context = trace.set_span_in_context(parent)
        if run := run or current_run():
            if runs.run_trace_id_of(parent) != run.trace_id:
                context = runs.run_context(run)
            if version_id is None and (version := run.version_of(subject)):
                version_id = version.id
        named = {
            "evalplane.subject": subject,
            "evalplane.version": version_id,
            "session.id": wire_key(session) or None,
        }
        given = {key: str(value) for key, value in named.items() if value is not None}
        span = plane.tracer.start_span(name, context, attributes=given, start_time=start_time)
        set_json(span, attributes.INPUT, input)
    return span


def set_output(span: Span, value: object) -> None:
    set_json(span, attributes.OUTPUT, value)


@contained()
def set_json(span: Span, key: str, value: object) -> None:
    """Record `value` as JSON text, with the repr of whatever is not JSON. `...` is no value."""
    if value is ...:
        return
    try:
        text = _encode(value)
    except (TypeError, ValueError):
        text = _encode(repr(value))
    span.set_attribute(key, text)


@contained()
def record_error(span: Span, error: BaseException) -> None:
    kind = type(error).__name__
    span.set_attribute("error.type", kind)
    message = kind
    with contained():
        message = f"{kind}: {error}".removesuffix(": ")
    span.set_status(StatusCode.ERROR, message)
    span.record_exception(error)
