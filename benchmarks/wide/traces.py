"""Production traces, sent through the SDK and stock OTLP exporters, and then searched."""

from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks import workload
from benchmarks.plane import SUBJECT
from benchmarks.wide import lists
from benchmarks.wide.case import step

SPANS = 8
SEARCHES = 20
QUESTION = workload.make_input(0)["question"]


def through_sdk(client, traces):
    for number in range(traces):
        name = "episode" if number else "first"
        with client.harness_tracer("bench", name=name, session=f"s{number}") as tracer:
            for _ in range(SPANS - 1):
                with tracer.model_call("small", [{"role": "user", "content": QUESTION}]) as call:
                    call.set_usage(input_tokens=120, output_tokens=30)
    assert client.flush(timeout=120)
    return traces * SPANS


def through_exporter(exporter, traces):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=512 + traces * SPANS))
    tracer = provider.get_tracer("bench")
    call = {"gen_ai.request.model": "small", "gen_ai.input.messages": QUESTION}
    for _ in range(traces):
        with tracer.start_as_current_span("episode", attributes={"evalplane.subject": SUBJECT}):
            for _ in range(SPANS - 1):
                tracer.start_span("chat", attributes=call).end()
    provider.shutdown()
    return traces * SPANS


def ingest_and_search(place, size):
    client, key = place.client, dict(place.client.endpoint.metadata)
    client.create_version(SUBJECT, {}, live=True)
    assert client.tracer  # loads OpenTelemetry
    yield step("Record and send spans, SDK", size * SPANS, through_sdk, client, size)
    for name, exporter in {
        "gRPC": over_grpc.OTLPSpanExporter(client.endpoint.address, insecure=True, headers=key),
        "HTTP": over_http.OTLPSpanExporter(f"http://{place.http_address}/v1/traces", headers=key),
    }.items():
        what = f"Record and send spans, OTLP over {name}"
        yield step(what, size * SPANS, through_exporter, exporter, size)
    assert [trace.spans for trace in client.list_traces()] == [SPANS] * 3 * size

    def searches(find, matches):
        return sum(len(list(find())) == matches for _ in range(SEARCHES))

    (first,) = client.list_traces(name="first")
    for what, find, matches in [
        ("Find the oldest trace by session", lambda: client.list_traces(session="s0"), 1),
        ("Find it by name", lambda: client.list_traces(subject=SUBJECT, name="first"), 1),
        ("Find failed traces, of which there are none", lambda: client.list_traces(failed=True), 0),
        ("Get a trace", lambda: client.get_trace(first.id).spans, SPANS),
    ]:
        yield step(f"{what}, sync SDK", SEARCHES, searches, find, matches)
    yield from lists.read(place, "traces", 3 * size, "trace list")
