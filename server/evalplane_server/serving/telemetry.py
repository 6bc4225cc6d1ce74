"""The server's own spans and metrics. They hold names and figures, and nothing of a request."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

from opentelemetry import metrics, trace

from evalplane.errors import EvalplaneError
from evalplane_server.background import log

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Telemetry:
    def __init__(
        self, tracer: trace.Tracer, meter: metrics.Meter, exposition: Callable[[], bytes] = bytes
    ) -> None:
        self.meter = meter
        self.exposition = exposition  # the metrics now, as Prometheus reads them
        self.commits = meter.create_histogram(
            "evalplane.commit.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
        )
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
            seconds = time.monotonic() - started
            self._durations.record(seconds, attributes)
            log.debug("call", extra={"method": method, "status": status, "seconds": seconds})
            span.set_attributes(attributes)
            span.end()


@contextlib.contextmanager
def exporting(endpoint: str | None, is_scraped: bool) -> Iterator[Telemetry]:
    """To an OTLP/gRPC collector, to Prometheus, to both or nowhere. Each is slow to import."""
    if not (endpoint or is_scraped):
        yield Telemetry(trace.NoOpTracer(), metrics.NoOpMeter("evalplane"))
        return
    from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource

    resource = Resource.create({"service.name": "evalplane"})
    tracer: trace.Tracer = trace.NoOpTracer()
    readers: list[MetricReader] = []
    exposition: Callable[[], bytes] = bytes
    with contextlib.ExitStack() as stack:
        if is_scraped:
            from opentelemetry.exporter.prometheus import PrometheusMetricReader
            from prometheus_client import CollectorRegistry, generate_latest

            registry = CollectorRegistry()
            exposition = functools.partial(generate_latest, registry)
            readers.append(
                PrometheusMetricReader(
                    disable_target_info=True, scope_info_enabled=False, registry=registry
                )
            )
        if endpoint:  # the OTEL_EXPORTER_OTLP_* variables set the rest
            from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
            from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            tracing = TracerProvider(resource=resource, shutdown_on_exit=False)
            tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=2)))
            stack.callback(tracing.shutdown)
            tracer = tracing.get_tracer("evalplane")
            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter(endpoint, timeout=2)))
        measuring = MeterProvider(readers, resource, AlwaysOffExemplarFilter(), False)
        stack.callback(measuring.shutdown)
        yield Telemetry(tracer, measuring.get_meter("evalplane"), exposition)
