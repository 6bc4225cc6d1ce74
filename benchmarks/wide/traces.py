"""Production traces, sent through the SDK and stock OTLP exporters, and then searched."""

from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks import plane, workload
from benchmarks.plane import SUBJECT
from benchmarks.wide import lists
from benchmarks.wide.case import SYNC, calls, command, step

SPANS = 8
SEARCHES = 20
QUESTION = workload.make_input(0)["question"]


def questions(number, texts):
    """Of a trace's model calls. The last has one of the texts."""
    return [*[QUESTION] * (SPANS - 2), texts[number % len(texts)]]


def through_sdk(client, traces, texts):
    for number in range(traces):
        name = "episode" if number else "first"
        with client.harness_tracer("bench", name=name, session=f"s{number}") as tracer:
            for question in questions(number, texts):
                with tracer.model_call("small", [{"role": "user", "content": question}]) as call:
                    call.set_usage(input_tokens=120, output_tokens=30)
    assert client.flush(timeout=120)
    return traces * SPANS


def through_exporter(exporter, traces, texts):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=512 + traces * SPANS))
    tracer = provider.get_tracer("bench")
    for number in range(traces):
        with tracer.start_as_current_span("episode", attributes={"evalplane.subject": SUBJECT}):
            for question in questions(number, texts):
                call = {"gen_ai.request.model": "small", "gen_ai.input.messages": question}
                tracer.start_span("chat", attributes=call).end()
    provider.shutdown()
    return traces * SPANS


def ingest(place, size, texts=(QUESTION,)):
    client, key, what = place.client, dict(place.client.endpoint.metadata), "Record and send spans"
    assert client.tracer  # loads OpenTelemetry
    yield step(what, SYNC, size * SPANS, through_sdk, client, size, texts)
    for name, exporter in {
        "gRPC": over_grpc.OTLPSpanExporter(client.endpoint.address, insecure=True, headers=key),
        "HTTP": over_http.OTLPSpanExporter(f"http://{place.http_address}/v1/traces", headers=key),
    }.items():
        yield step(what, f"OTLP/{name}", size * SPANS, through_exporter, exporter, size, texts)
    assert [trace.spans for trace in client.list_traces(source="production")] == [SPANS] * 3 * size


def search(place, matches, **filters):
    async def awaited(found):
        assert len([None async for _ in found]) == matches

    def sdk(client, _):
        found = client.list_traces(**filters)
        if client is not place.client:
            return awaited(found)
        assert plane.count(found) == matches
        return None

    def stubs(api, _):
        assert len(api.ListTraces(**filters).traces) == matches

    return calls(place, "Search by session, name, failure, run: the slowest", SEARCHES, sdk, stubs)


def ingest_and_search(place, size):
    client = place.client
    client.create_version(SUBJECT, {}, live=True)
    yield from ingest(place, size)
    yield from search(place, 1, session="s0")
    yield from search(place, 1, subject=SUBJECT, name="first")
    yield from search(place, 0, subject=SUBJECT, failed=True)
    yield from search(place, 0, experiment_id=1, run=1)
    (first,) = client.list_traces(name="first")
    yield from calls(
        place,
        "Get a trace",
        SEARCHES,
        lambda sdk, _: sdk.get_trace(first.id),
        lambda api, _: api.GetTrace(trace_id=first.id),
    )
    yield command(place, "Get a trace", "trace", "show", first.id)
    target = {"subject": SUBJECT, "trace_id": first.id}
    yield from calls(
        place,
        "Feedback on a trace",
        SEARCHES,
        lambda sdk, name: sdk.feedback(**target, name=name, value=1),
        lambda api, name: api.SendFeedback(target=target, name=name, value=1),
    )
    yield from lists.read(place, "traces", 3 * size, "trace list")
