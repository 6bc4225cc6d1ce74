"""Starting a subject's span, and recording values and errors on any span."""

import contextlib
import json
from collections.abc import Iterator
from typing import Protocol

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode, Tracer

from evalplane.resolving import wire_key
from evalplane.tracing import attributes, runs
from evalplane.tracing.faults import contained, harmless
from evalplane.worker import strays
from evalplane.worker.run import Run, as_current, current_run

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
    It raises only StrayCall.
    """
    parent, run = parent or trace.get_current_span(), run or current_run()
    if run is None and not runs.run_trace_id_of(parent):
        strays.check(subject, None)
    span: Span = trace.INVALID_SPAN
    with contained():
        context = trace.set_span_in_context(parent)
        if run:
            if runs.run_trace_id_of(parent) != run.trace_id:
                context = runs.run_context(run)
            if version_id is None and (version := run.version_of(subject)):
                version_id = version.id
        named = {
            attributes.SUBJECT: subject,
            "evalplane.version": version_id,
            "session.id": wire_key(session) or None,
        }
        given = {key: str(value) for key, value in named.items() if value is not None}
        span = plane.tracer.start_span(name, context, attributes=given, start_time=start_time)
        set_json(span, attributes.INPUT, input)
    return span


@contextlib.contextmanager
def inside(span: Span, run: Run | None) -> Iterator[None]:
    """Make the span current, and its run too, so that what is resolved is what the span names."""
    using = trace.use_span(span, record_exception=False, set_status_on_exception=False)
    with as_current(run), using:
        yield


def set_output(span: Span, value: object) -> None:
    set_json(span, attributes.OUTPUT, value)


@harmless
def set_json(span: Span, key: str, value: object) -> None:
    """Record `value` as JSON text, with the repr of whatever is not JSON. `...` is no value."""
    if value is ...:
        return
    try:
        text = _encode(value)
    except (TypeError, ValueError):
        text = _encode(repr(value))
    span.set_attribute(key, text)


@harmless
def record_error(span: Span, error: BaseException) -> None:
    kind = type(error).__name__
    span.set_attribute("error.type", kind)
    message = kind
    with contained():
        message = f"{kind}: {error}".removesuffix(": ")
    span.set_status(StatusCode.ERROR, message)
    span.record_exception(error)
