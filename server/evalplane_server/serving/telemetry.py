"""The server's own spans and metrics. They hold names and figures, and nothing of a request."""

import contextlib
import time
from collections.abc import Iterator

from opentelemetry import metrics, trace

from evalplane.errors import EvalplaneError

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Telemetry:
    def __init__(self, tracer: trace.Tracer, meter: metrics.Meter) -> None:
        self.meter = meter
        self._tracer = tracer
        self._durations = meter.create_histogram(
            "rpc.server.call.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
        )

    @contextlib.contextmanager
    def call(self, method: str) -> Iterator[None]:
        # No span for an export: were this server its own collector, each would cause the next.
        tracer = trace.NoOpTracer() if method.endswith("/Export") else self._tracer
        span, started = tracer.start_span(method, kind=trace.SpanKind.SERVER), time.monotonic()
        status = "OK"
        try:
            yield
        except BaseException as error:
            is_fault = isinstance(error, Exception)
            status = (
                error.status
                if isinstance(error, EvalplaneError)
                else "INTERNAL"
                if is_fault
                else "CANCELLED"
            )
            span.set_status(trace.StatusCode.ERROR if is_fault else trace.StatusCode.UNSET)
            raise
        finally:
            attributes = {"rpc.method": method, "rpc.response.status_code": status}
            self._durations.record(time.monotonic() - started, attributes)
            span.set_attributes(attributes)
            span.end()


@contextlib.contextmanager
def exporting(endpoint: str | None) -> Iterator[Telemetry]:
    """To an OTLP/gRPC collector, or nowhere. The OTEL_EXPORTER_OTLP_* variables set the rest."""
    if not endpoint:
        yield Telemetry(trace.NoOpTracer(), metrics.NoOpMeter("evalplane"))
        return
    from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": "evalplane"})
    tracing = TracerProvider(resource=resource, shutdown_on_exit=False)
    tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=2)))
    reader = PeriodicExportingMetricReader(OTLPMetricExporter(endpoint, timeout=2))
    measuring = MeterProvider([reader], resource, shutdown_on_exit=False)
    try:
        yield Telemetry(tracing.get_tracer("evalplane"), measuring.get_meter("evalplane"))
    finally:
        tracing.shutdown()
        measuring.shutdown()
