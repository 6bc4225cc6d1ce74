"""Stock OpenTelemetry exporters, and hand-made HTTP requests, against a real server process."""

import contextlib
import gzip
import json
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import requests
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from evalplane import limits
from evalplane_server.serving import ServerSettings, embedded
from tests.support.postgres import free_port
from tests.support.raw import SUBJECT, Api


@pytest.fixture
def served(tmp_path):
    http = f"127.0.0.1:{free_port()}"
    with (
        embedded(ServerSettings(tmp_path, http_listen=http)) as endpoint,
        contextlib.closing(Api(endpoint)) as api,
    ):
        yield api, f"http://{http}/v1/traces"


def post(served, body, role="app", **headers):
    api, url = served
    headers = {"content-type": "application/json", **headers}
    return requests.post(
        url, body, headers=dict(api.as_role(role).endpoint.metadata) | headers, timeout=30
    )


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_stock_exporters_spans_arrive(served, transport):
    api, url = served
    headers = dict(api.as_role("app").endpoint.metadata)
    exporter = (
        HttpExporter(url, headers=headers, compression=Compression.Gzip)
        if transport == "http"
        else GrpcExporter(
            api.endpoint.address, True, headers=headers, compression=grpc.Compression.Gzip
        )
    )
    provider = TracerProvider(
        resource=Resource({"service.name": "shop", "evalplane.subject": SUBJECT})
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")

    with tracer.start_as_current_span("request"):
        tracer.start_span("chat", attributes={"gen_ai.usage.input_tokens": 7}).end()
    provider.shutdown()

    (trace,) = api.ListTraces(subject=SUBJECT).traces
    assert (trace.name, trace.spans, trace.usage.input_tokens) == ("request", 2, 7)
    assert api.GetTrace(trace_id=trace.id).spans[0].service == "shop"


def test_json_has_its_ids_in_hex(served):
    span = {"traceId": "AB" * 16, "spanId": "cd" * 8, "parentSpanId": "", "name": "x", "future": 1}
    reply = post(served, json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}))

    assert (reply.status_code, reply.json()) == (200, {})
    assert served[0].GetTrace(trace_id="ab" * 16).spans[0].id == "cd" * 8


def test_bad_requests_get_a_status_and_a_cause(served):
    bomb = gzip.compress(bytes(limits.FRAME_BYTES + 1), 1)
    for status, cause, reply in [
        (401, "does not know", post(served, "{}", authorization="Bearer wrong")),
        (403, "role app", post(served, "{}", role="proposer")),
        (415, "application/x-protobuf", post(served, "{}", **{"content-type": "text/plain"})),
        (400, "no OTLP", post(served, "[" * 100_000)),
        (400, "no OTLP", post(served, "7")),
        (400, "no OTLP", post(served, '{"traceId": 5}')),
        (400, "unpacked", post(served, "{}", **{"content-encoding": "gzip"})),
        (413, "64 MiB", post(served, bomb, **{"content-encoding": "gzip"})),
    ]:
        assert (reply.status_code, cause in reply.json()["message"]) == (status, True), reply.text


def test_server_exports_its_own_spans_and_metrics(tmp_path):
    received = queue.SimpleQueue()

    class Collector:
        def Export(self, request, context):
            received.put(str(request))
            return type(request)()

    collector = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), collector)
    metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(Collector(), collector)
    port = collector.add_insecure_port("127.0.0.1:0")
    collector.start()
    settings = ServerSettings(tmp_path, telemetry_endpoint=f"http://127.0.0.1:{port}")
    with embedded(settings) as endpoint, contextlib.closing(Api(endpoint)) as api:
        api.experiment(1)
        api.worker().finish()
    collector.stop(None)

    told = "".join(received.get() for _ in range(received.qsize()))
    for name in (
        "ExperimentService/CreateExperiment",
        "rpc.server.call.duration",
        "evalplane.results",
        "span_id",
    ):
        assert name in told
    assert SUBJECT not in told
