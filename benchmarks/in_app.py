"""What evalplane costs inside an app: resolving, sending spans, and being imported."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import grpc
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks import plane
from evalplane.connection import Endpoint
from evalplane.v1.proposals_pb2 import TRIAL_STATE_RUNNING

BOOTSTRAP = {"system": "Be kind. " * 200, "model": "small", "tools": ["refund", "look_up"]}
RESOLVES = 100_000
NEW_KEYS, CALLERS = 2_000, 16
TRIAL = 'evidence = ["trial"]\n[trial]\noutcome = "resolved"\nshare = 0.5\n'
RATING = {"name": "resolved", "value": 1}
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


@contextlib.contextmanager
def fresh_app(database_url):
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, EVALPLANE_CACHE_DIR=cache),
        plane.fresh_server(database_url) as (client, _),
    ):
        yield client


def repeated_resolve(sticky_key=None):
    """Return the microseconds that one takes, and the requests that all of them made."""
    requests = []

    class Counting(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, proceed, details, request):
            requests.append(details.method)
            return proceed(details, request)

    open_channel = Endpoint.open_channel

    def counted_channel(endpoint):
        return grpc.intercept_channel(open_channel(endpoint), Counting())

    with mock.patch.object(Endpoint, "open_channel", counted_channel), fresh_app(None) as client:

        def resolve():
            return client.resolve(plane.SUBJECT, bootstrap=BOOTSTRAP, sticky_key=sticky_key)

        assert resolve().source == "server"
        first = len(requests)
        seconds = timeit.timeit(resolve, number=RESOLVES)
        return seconds / RESOLVES * 1e6, len(requests) - first


def start_trial(client):
    """Return its proposal, once it is running."""
    client.resolve(plane.SUBJECT, bootstrap=BOOTSTRAP)
    client.set_policy(plane.SUBJECT, TRIAL)
    proposal = client.propose(plane.SUBJECT, changes={"model": "large"}, title="Larger")
    updates = client.watch_proposal(proposal.id)
    return next(update for update in updates if update.trial.state == TRIAL_STATE_RUNNING)


def sessions_per_second(database_url, callers):
    """New keys, and then feedback on them. In a live trial, where each is also given its place."""
    with fresh_app(database_url) as client, ThreadPoolExecutor(callers) as threads:
        proposal = start_trial(client)

        def rate(call, **fields):
            def one(key):
                return call(plane.SUBJECT, sticky_key=key, **fields)

            seconds, _ = plane.timed(lambda: list(threads.map(one, range(NEW_KEYS))))
            return NEW_KEYS / seconds

        rates = rate(client.resolve), rate(client.feedback, **RATING)
        assert client.get_proposal(proposal.id).trial.assigned_sessions == NEW_KEYS
        assert plane.count(client.list_feedback(plane.SUBJECT)) == NEW_KEYS
    return rates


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
        "A repeated resolve with a sticky key, µs": f"{repeated_resolve('a-session')[0]:.2f}",
    }
    exports = export_requests()
    databases = {"SQLite": lambda: None} | (
        {"PostgreSQL": postgres.new_database} if postgres else {}
    )
    for name, new_database in databases.items():
        for callers in (1, CALLERS):
            rates = sessions_per_second(new_database(), callers)
            for what, rate in zip(("New sticky keys", "Feedback"), rates, strict=True):
                rows[f"{what} per second, {callers} at a time, {name}"] = f"{rate:,.0f}"
        rate = spans_per_second(new_database(), exports)
        rows[f"Spans ingested per second, {name}"] = f"{rate:,.0f}"
    own, stubs = import_milliseconds()
    rows["`import evalplane` and a `Client`, ms"] = f"{own:.0f}"
    rows["`import grpc` and the stubs, ms"] = f"{stubs:.0f}"
    rows["The ratio of the two"] = f"{own / stubs:.2f}"
    print("\n| In the app | |\n|---|---|")
    for name, figure in rows.items():
        print(f"| {name} | {figure} |")
