"""A client's own tracer provider. The global one belongs to the app."""

import os

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from evalplane.resolving.follower import Connection
from evalplane.tracing import encoding, suspects
from evalplane.tracing.outbox import Outbox
from evalplane.tracing.runs import RunProcessor
from evalplane.worker.run import current_run


class _RunIds(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        run = current_run()
        return int(run.trace_id, 16) if run else super().generate_trace_id()


class _Processor(RunProcessor):
    def __init__(self, connection: Connection) -> None:
        setting = os.environ.get("EVALPLANE_CAPTURE_CONTENT", "").strip().lower()
        self.capture_content = setting not in ("0", "false", "no", "off")
        self._connection = connection
        self._outboxes: dict[int, Outbox] = {}

    @property
    def outbox(self) -> Outbox:
        """One per process: a forked child has neither its parent's thread nor its duty."""
        process = os.getpid()
        return self._outboxes.get(process) or self._outboxes.setdefault(
            process, Outbox(self._connection)
        )

    def on_production_start(self, span: Span, parent_context: Context | None) -> None:
        if withheld := suspects.to_withhold(span, trace.get_current_span(parent_context)):
            span.set_attribute(suspects.WITHHELD, withheld)

    def on_production_end(self, span: ReadableSpan) -> None:
        match (span.attributes or {}).get(suspects.WITHHELD):
            case suspects.WHOLE_SPAN:
                return
            case suspects.CONTENT:
                span = encoding.outline(span)
        export = encoding.Export()
        export.add(span, content=self.capture_content)
        self.outbox.add(export.serialised())

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.outbox.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        self.outbox.close()


class PlaneTracerProvider(TracerProvider):
    def __init__(self, connection: Connection) -> None:
        super().__init__(
            sampler=ALWAYS_ON,
            id_generator=_RunIds(),
            # A limit would cut JSON short, or push a run's stamp out.
            span_limits=SpanLimits(
                max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET
            ),
            shutdown_on_exit=False,
        )
        self._processor = _Processor(connection)
        self.add_span_processor(self._processor)
        self.tracer = self.get_tracer("evalplane")

    @property
    def outbox(self) -> Outbox:
        return self._processor.outbox

    @property
    def capture_content(self) -> bool:
        """Whether inputs, outputs, messages, and tools' arguments and results are sent."""
        return self._processor.capture_content

    @capture_content.setter
    def capture_content(self, capture: bool) -> None:
        self._processor.capture_content = capture
