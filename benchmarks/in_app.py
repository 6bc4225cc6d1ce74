"""What evalplane costs inside an app: resolving, sending spans, and being imported."""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from unittest import mock

import grpc
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks import plane
from evalplane.connection import Endpoint

BOOTSTRAP = {"system": "Be kind. " * 200, "model": "small", "tools": ["refund", "look_up"]}
RESOLVES = 100_000
TRACES, SPANS_PER_TRACE = 2_500, 8
EXPORT_BATCH = 512  # a stock exporter's
IMPORT_ROUNDS = 15

WITH_EVALPLANE = "import evalplane; evalplane.Client('127.0.0.1:1', 'unused')"
STUBS_ALONE = """
import grpc, importlib, os, evalplane.v1
for name in os.listdir(evalplane.v1.__path__[0]):
    if name.endswith("_grpc.py"):
        importlib.import_module("evalplane.v1." + name.removesuffix(".py"))
"""


def repeated_resolve():
    """Return the microseconds that one takes, and the requests that all of them made."""
    requests = []

    class Counting(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, proceed, details, request):
            requests.append(details.method)
            return proceed(details, request)

    open_channel = Endpoint.open_channel

    def counted_channel(endpoint):
        return grpc.intercept_channel(open_channel(endpoint), Counting())

    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, EVALPLANE_CACHE_DIR=cache),
        mock.patch.object(Endpoint, "open_channel", counted_channel),
        plane.fresh_server(None) as (client, _),
    ):

        def resolve():
            return client.resolve(plane.SUBJECT, bootstrap=BOOTSTRAP)

        assert resolve().source == "server"
        first = len(requests)
        seconds = timeit.timeit(resolve, number=RESOLVES)
        return seconds / RESOLVES * 1e6, len(requests) - first


def export_requests():
    ended = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ended))
    tracer = provider.get_tracer("bench")
    call = {
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.input_tokens": 120,
        "gen_ai.usage.output_tokens": 30,
        "gen_ai.input.messages": "x" * 200,
    }
    for _ in range(TRACES):
        with tracer.start_as_current_span(
            "episode", attributes={"evalplane.subject": plane.SUBJECT}
        ):
            for _ in range(SPANS_PER_TRACE - 1):
                tracer.start_span("chat", attributes=call).end()
    spans = ended.get_finished_spans()
    return [
        encode_spans(spans[at : at + EXPORT_BATCH]) for at in range(0, len(spans), EXPORT_BATCH)
    ]


def spans_per_second(database_url, requests):
    with plane.fresh_server(database_url) as (client, _), client.endpoint.open_channel() as channel:
        client.create_version(plane.SUBJECT, {})
        export, key = TraceServiceStub(channel).Export, client.endpoint.metadata
        seconds, _ = plane.timed(lambda: [export(request, metadata=key) for request in requests])
        stored = sum(trace.spans for trace in client.list_traces())
        assert stored == TRACES * SPANS_PER_TRACE
    return stored / seconds


def seconds_in_new_process(code, bytecode):
    timing = f"import time; start = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
    # An installed package is compiled, whatever this environment says about writing bytecode.
    command = [sys.executable, "-E", "-X", f"pycache_prefix={bytecode}", "-c", timing]
    return float(subprocess.check_output(command))


def import_milliseconds():
    """Return the medians with evalplane and with the stubs alone, measured by turns."""
    with tempfile.TemporaryDirectory() as bytecode:
        _compiling, *rounds = [
            [
                1000 * seconds_in_new_process(code, bytecode)
                for code in (WITH_EVALPLANE, STUBS_ALONE)
            ]
            for _ in range(1 + IMPORT_ROUNDS)
        ]
    return map(statistics.median, zip(*rounds, strict=True))


def measure(postgres=None):
    microseconds, requests = repeated_resolve()
    rows = {
        "A repeated resolve of a 2 kB version, µs": f"{microseconds:.2f}",
        f"Requests made by {RESOLVES:,} of them": requests,
    }
    exports = export_requests()
    databases = {"SQLite": None} | ({"PostgreSQL": postgres.new_database()} if postgres else {})
    for name, url in databases.items():
        rows[f"Spans ingested per second, {name}"] = f"{spans_per_second(url, exports):,.0f}"
    own, stubs = import_milliseconds()
    rows["`import evalplane` and a `Client`, ms"] = f"{own:.0f}"
    rows["`import grpc` and the stubs, ms"] = f"{stubs:.0f}"
    rows["The ratio of the two"] = f"{own / stubs:.2f}"
    print("\n| In the app | |\n|---|---|")
    for name, figure in rows.items():
        print(f"| {name} | {figure} |")
