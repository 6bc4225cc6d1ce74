"""Which run a span belongs to, and the spans that a run has gathered."""

import functools
import threading
import weakref

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from evalplane import limits
from evalplane.tracing import encoding
from evalplane.tracing.attributes import GRADING, RUN_TRACE_ID
from evalplane.tracing.faults import harmless
from evalplane.worker.run import Run, current_run

# The outermost spans end last, so some of the limit is kept for their outlines.
WHOLE_SPANS_BYTES = limits.PAYLOAD_BYTES * 3 // 4


class RunSpans:
    def __init__(self, trace_id: str) -> None:
        self.trace_id, self.trace_number = trace_id, int(trace_id, 16)
        self._lock = threading.RLock()  # the garbage collector can end a span
        self._open: dict[int, tuple[Span, bool]] = {}
        self._started = 0
        self._ended: encoding.Export | None = None  # most runs have no span

    def start(self, span: Span, *, content: bool) -> None:
        with self._lock:
            if self._started < limits.SPANS_PER_TRACE:
                self._started += 1
                self._open[_span_id(span)] = span, content

    @harmless
    def end(self, span_id: int) -> None:
        with self._lock:
            if not (started := self._open.pop(span_id, None)):
                return
            span, content = started
            self._ended = self._ended or encoding.Export(WHOLE_SPANS_BYTES)
            self._ended.add(span, content=content)

    def otlp(self) -> bytes:
        """All of them, with those still open, which show where a run that timed out was stuck."""
        with self._lock:
            for span_id in list(self._open):
                self.end(span_id)
            return self._ended.serialised() if self._ended else b""


_lock = threading.Lock()
_by_trace_id: weakref.WeakValueDictionary[str, RunSpans] = weakref.WeakValueDictionary()


def gather_for(run: Run) -> str:
    """Give the run a place for its spans, and return its trace id."""
    if run.spans is None:
        with _lock:
            run.spans = _by_trace_id.setdefault(run.trace_id, RunSpans(run.trace_id))
    return run.trace_id


class _StandIn(trace.NonRecordingSpan):
    """The parent of a run's outermost spans. It costs little until a span asks for its context."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @functools.cached_property
    def _context(self) -> trace.SpanContext:  # type: ignore[override]
        trace_id = int(gather_for(self._run), 16)
        span_id, sampled = encoding.stand_in_span_id(trace_id), trace.TraceFlags.SAMPLED
        return trace.SpanContext(trace_id, span_id, False, trace.TraceFlags(sampled))


def run_context(run: Run) -> Context:
    """A context whose spans have the run's trace id, and are sampled."""
    return trace.set_span_in_context(_StandIn(run))


def run_trace_id_of(span: trace.Span | ReadableSpan) -> str | None:
    attributes = getattr(span, "attributes", None)
    if attributes is not None and (stamp := attributes.get(RUN_TRACE_ID)):
        return str(stamp)
    context = span.get_span_context()
    own = trace.format_trace_id(context.trace_id) if context else ""
    return own if own in _by_trace_id else None


def run_trace_id_under(parent: Context | None) -> str | None:
    """The trace id of the run that a span belongs to if it starts here."""
    run = current_run()
    return run_trace_id_of(trace.get_current_span(parent)) or (gather_for(run) if run else None)


class RunProcessor(SpanProcessor):
    """Stamps and gathers runs' spans. The stamp outlasts the run, and tells the server too."""

    capture_content = True

    @harmless
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        run = current_run()
        if spans := _own_spans(run, span):
            trace_id = spans.trace_id
        elif trace_id := run_trace_id_of(span) or run_trace_id_under(parent_context) or "":
            spans = _by_trace_id.get(trace_id)
        else:
            self.on_production_start(span, parent_context)
            return
        span.set_attribute(RUN_TRACE_ID, trace_id)
        if run and run.grading:
            span.set_attribute(GRADING, True)
        if spans:
            spans.start(span, content=self.capture_content)

    @harmless
    def on_end(self, span: ReadableSpan) -> None:
        if spans := _own_spans(current_run(), span):
            spans.end(_span_id(span))
        elif not (trace_id := run_trace_id_of(span)):
            self.on_production_end(span)
        elif spans := _by_trace_id.get(trace_id):
            spans.end(_span_id(span))

    def on_production_start(self, span: Span, parent_context: Context | None) -> None:
        pass

    def on_production_end(self, span: ReadableSpan) -> None:
        pass

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def _own_spans(run: Run | None, span: ReadableSpan) -> RunSpans | None:
    """The run's, in the usual case that the span is in the trace of the run that is current."""
    spans, context = run and run.spans, span.get_span_context()
    return spans if spans and context and context.trace_id == spans.trace_number else None


def _span_id(span: ReadableSpan) -> int:
    context = span.get_span_context()
    return context.span_id if context else 0
