"""Versions, pins and spans inside runs."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import evalplane
from evalplane import limits
from evalplane.connection import Endpoint
from evalplane.tracing import start_subject_span
from evalplane.v1 import leases_pb2
from tests.support.postgres import free_port
from tests.support.processes import environment_for
from tests.worker.scripted_server import PATIENCE, assigned

SUBJECT = "harness:desk"
AT_ONCE = 200


@pytest.fixture
def offline():
    with evalplane.Client(f"127.0.0.1:{free_port()}", "the-key") as client:
        yield client


def spans_of(result):
    request = ExportTraceServiceRequest.FromString(result.spans_otlp)
    return [span for one in request.resource_spans for span in one.scope_spans[0].spans]


def text(span, key):
    return next(pair.value.string_value for pair in span.attributes if pair.key == key)


def all_at_once(kind, plane, look):
    """A run function whose runs are all inside their spans before any calls `look`."""
    threads, tasks = threading.Barrier(AT_ONCE), asyncio.Barrier(AT_ONCE)

    def finish(run):
        plane.tracer.start_span(f"step {run.item.input}").end()
        return look(run)

    def blocking(run):
        with plane.harness_tracer("desk", input=run.item.input):
            threads.wait(PATIENCE)
            return finish(run)

    async def awaiting(run):
        with plane.harness_tracer("desk", input=run.item.input):
            await tasks.wait()
            return finish(run)

    return {"sync": blocking, "async": awaiting}[kind]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_concurrent_runs_keep_their_own_pins_and_spans(server, offline, kind):
    def look(run):
        found = [offline.resolve(subject) for subject in ("workflow:flow", SUBJECT)]
        return [[one.content, one.source] for one in found] + [run.pins[SUBJECT].number]

    _, stream = server.start(all_at_once(kind, offline, look), concurrency=AT_ONCE)
    assign = leases_pb2.Assign()
    for n in range(AT_ONCE):
        for subject, content in (("workflow:flow", n), (SUBJECT, -n)):
            assign.versions.add(
                id=f"{subject}@{n}", subject=subject, number=n, content_json=str(content)
            )
        run = assigned(n, n)
        run.version_id, run.trace_id = f"workflow:flow@{n}", bytes([n + 1]) * 16
        run.pinned_version_ids.append(f"{SUBJECT}@{n}")
        assign.runs.append(run)
    stream.send(assign=assign)

    for _ in range(AT_ONCE):
        result = stream.result()
        n = result.claim.run
        assert json.loads(result.output_json) == [[n, "run"], [-n, "run"], n]
        step, root = spans_of(result)
        assert step.trace_id == root.trace_id == bytes([n + 1]) * 16
        assert (step.name, step.parent_span_id, root.parent_span_id) == (
            f"step {n}",
            root.span_id,
            b"",
        )
        assert text(root, "evalplane.version") == f"{SUBJECT}@{n}"
    assert offline.flush(0), "a run's span is waiting to be sent as production"


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_server_stores_each_concurrent_run_with_its_own_version_and_trace(plane, kind):
    for tone in ("live", "baseline", "candidate"):
        plane.create_version(SUBJECT, tone, live=tone == "live")
    plane.import_items("cases", [{"input": n} for n in range(AT_ONCE // 2)], subject=SUBJECT)
    experiment = plane.create_experiment(SUBJECT, dataset="cases", candidate=3, baseline=2)
    assert plane.resolve(SUBJECT).content == "live"

    def look(run):
        return [run.trace_id, run.item.input, run.version.id, plane.resolve(SUBJECT).version_id]

    run = all_at_once(kind, plane, look)
    with plane.eval_worker(subjects=[SUBJECT], run=run, concurrency=AT_ONCE):
        plane.wait_for_experiment(experiment.id, timeout=2 * PATIENCE)

    outputs = [json.loads(run.output_json) for run in plane.export_runs(experiment.id)]
    assert len(outputs) == AT_ONCE
    for trace_id, n, given, resolved in outputs:
        stored = plane.get_trace(trace_id)
        assert given == resolved == stored.trace.version_id
        assert {span.name for span in stored.spans} == {"episode", f"step {n}"}
    assert plane.flush(PATIENCE)
    assert not list(plane.list_traces(source="production"))


def test_mutating_a_runs_version_does_not_change_what_it_resolves(server, offline):
    def run(run):
        run.version.content["tools"].clear()
        return offline.resolve(SUBJECT).content

    assert json.loads(server.result_of(run).output_json) == {"tools": ["refund"]}


def test_run_trace_carries_spans_across_a_bare_thread_pool(server, offline):
    def helper(**trace):
        with offline.harness_tracer("helper", **trace):
            offline.tracer.start_span("inner").end()

    def run(run):
        with ThreadPoolExecutor() as pool:
            pool.submit(helper, **run.trace).result()

    assert [span.name for span in spans_of(server.result_of(run))] == ["inner", "episode"]


def test_failed_attempt_sends_its_spans(server, offline):
    def run(run):
        with offline.harness_tracer("desk"):
            raise ValueError("no")

    (span,) = spans_of(server.result_of(run))
    assert span.status.message == "ValueError: no"


def test_timed_out_attempt_shows_where_it_was_and_late_spans_are_not_production(server, offline):
    answered, ended = threading.Event(), threading.Event()

    def run(run):
        with offline.harness_tracer("desk") as tracer, tracer.tool_call("hang"):
            answered.wait(PATIENCE)
            offline.tracer.start_span("late").end()
        ended.set()

    spans = spans_of(server.result_of(run, assigned(0, timeout=1)))
    answered.set()

    assert {span.name: span.status.message for span in spans} == dict.fromkeys(
        ["episode", "execute_tool hang"], "still open when the run ended"
    )
    assert ended.wait(PATIENCE)
    assert offline.flush(0)


def test_span_that_outlives_all_memory_of_its_run_is_not_production(offline):
    run = evalplane.Run(assigned(0), leases_pb2.AssignedVersion())
    span = start_subject_span(offline, SUBJECT, name="outer", **run.trace)
    del run
    start_subject_span(offline, SUBJECT, name="inner", parent=span).end()
    span.end()

    assert offline.flush(0)


def test_spans_past_the_limits_give_way_and_the_root_stays(server, offline, monkeypatch):
    monkeypatch.setattr(limits, "SPANS_PER_TRACE", 30)

    def run(run):
        with offline.harness_tracer("desk", input="x" * limits.MIB) as tracer:
            for _ in range(40):
                with tracer.turn("x" * limits.MIB):
                    pass

    result = server.result_of(run)

    assert len(result.spans_otlp) <= limits.PAYLOAD_BYTES
    assert [span.name for span in spans_of(result)] == ["turn"] * 29 + ["episode"]


def python(code, endpoint, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    subprocess.run(command, env=environment_for(endpoint), check=True, timeout=2 * PATIENCE)


def test_run_that_is_first_to_load_opentelemetry_keeps_its_spans(plane):
    code = f"""
import evalplane
plane = evalplane.Client()
def run(run):
    span = plane.tracer.start_span("first")
    span.end()
    assert span.get_span_context().trace_id == int(run.trace_id, 16)
assert plane.eval_worker(subjects=[{SUBJECT!r}], run=run).run_once().completed == 1
"""
    plane.create_version(SUBJECT, {})
    plane.import_items("cases", [{"input": 1}], subject=SUBJECT)
    plane.create_experiment(SUBJECT, dataset="cases", candidate=1)
    python(code, plane.endpoint)

    assert [(one.name, one.HasField("run")) for one in plane.list_traces()] == [("first", True)]


APP_WITH_ITS_OWN_PROVIDER = f"""
import evalplane
from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

plane = evalplane.Client()
provider = TracerProvider()
exporter = OTLPSpanExporter(plane.endpoint.address, insecure=True, headers=plane.endpoint.metadata)
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("app")

def run(run):
    canary = {{"text": run.item.input}}
    tracer.start_span("joined", attributes=canary).end()
    with tracer.start_as_current_span("new root", context.Context(), attributes=canary):
        tracer.start_span("its child", attributes=canary).end()

worker = plane.eval_worker(subjects=[{SUBJECT!r}], run=run, concurrency=10)
assert worker.run_once().completed == 10
tracer.start_span("outside").end()
"""


@pytest.mark.parametrize(
    ("sampler", "visible"), [("parentbased_always_on", ["outside"]), ("always_off", [])]
)
def test_apps_own_spans_join_a_holdout_run_and_are_sealed(plane, monkeypatch, sampler, visible):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    plane.create_version(SUBJECT, {})
    items = [{"input": f"canary {n}", "split": "holdout"} for n in range(10)]
    plane.import_items("cases", items, subject=SUBJECT)
    plane.create_experiment(SUBJECT, dataset="cases", candidate=1, split="holdout")
    address = plane.endpoint.address
    python(APP_WITH_ITS_OWN_PROVIDER, Endpoint(address, plane.create_key("worker").secret))

    with evalplane.Client(address, plane.create_key("proposer").secret) as proposer:
        assert [one.name for one in proposer.list_traces()] == visible
    sealed = list(plane.list_traces(source="experiment", unseal=True))
    assert [one.spans for one in sealed] == [3] * 10
    assert all(
        "canary" in span.attributes_json
        for span in plane.get_trace(sealed[0].id, unseal=True).spans
    )


APP_THAT_LOADS_OPENTELEMETRY_LATE = f"""
import evalplane
plane = evalplane.Client()

def run(run):
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    address, key = plane.endpoint.address, plane.endpoint.metadata
    exporter = OTLPSpanExporter(address, insecure=True, headers=key)
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("app").start_span(run.item.input).end()

worker = plane.eval_worker(subjects=[{SUBJECT!r}], run=run, concurrency=1)
assert worker.run_once().completed == 1
"""


def test_holdout_run_that_is_first_to_load_opentelemetry_is_sealed(plane):
    plane.create_version(SUBJECT, {})
    items = [{"input": f"canary {n}", "split": "holdout"} for n in range(10)]
    plane.import_items("cases", items, subject=SUBJECT)
    plane.create_experiment(SUBJECT, dataset="cases", candidate=1, split="holdout")
    python(APP_THAT_LOADS_OPENTELEMETRY_LATE, plane.endpoint)

    assert not list(plane.list_traces(source="production"))
    assert [one.spans for one in plane.list_traces(source="experiment", unseal=True)] == [1]
