"""Spans made outside any run."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

import evalplane
from evalplane.tracing import outbox
from evalplane.v1.traces_pb2 import TRACE_SOURCE_PRODUCTION
from tests.support.processes import ServerProcess, environment_for


def only_trace(plane):
    assert plane.flush(30)
    (listed,) = plane.list_traces()
    return listed, {span.name: span for span in plane.get_trace(listed.id).spans}


def attributes(span):
    return json.loads(span.attributes_json)


def converse(plane):
    with plane.harness_tracer("desk", session="s1", input="secret") as tracer:
        with tracer.turn("secret?") as turn:
            with tracer.model_call("small", [{"content": "secret?"}], provider="local") as call:
                plane.tracer.start_span("http").end()
                call.set_output("secret!")
                call.set_usage(12, 0)
                call.set_response(id="r1", model="small-2")
            with tracer.tool_call("look_up", {"secret": 2**70}) as tool:
                tool.set_output(["secret"])
            turn.set_output("secret!")
        tracer.set_output({"secret": None})


def test_conversation_is_stored_as_a_tree_with_its_usage(plane):
    converse(plane)
    listed, spans = only_trace(plane)

    assert (listed.source, listed.subject) == (TRACE_SOURCE_PRODUCTION, "harness:desk")
    assert (listed.session, listed.usage.input_tokens, listed.failed) == ("s1", 12, False)
    names = {span.id: name for name, span in spans.items()}
    assert {name: names.get(span.parent_id) for name, span in spans.items()} == {
        "episode": None,
        "turn": "episode",
        "chat small": "turn",
        "http": "chat small",
        "execute_tool look_up": "turn",
    }
    call, tool = attributes(spans["chat small"]), attributes(spans["execute_tool look_up"])
    assert call["gen_ai.output.messages"] == '[{"role":"assistant","content":"secret!"}]'
    assert (call["gen_ai.usage.output_tokens"], call["gen_ai.response.id"]) == (0, "r1")
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"secret": 2**70}
    assert attributes(spans["turn"])["evalplane.output"] == '"secret!"'
    assert trace.get_tracer_provider() is not plane.tracer_provider


def test_content_capture_can_be_turned_off(plane, monkeypatch):
    monkeypatch.setenv("EVALPLANE_CAPTURE_CONTENT", "false")
    converse(plane)
    listed, spans = only_trace(plane)

    assert "secret" not in str(spans)
    assert listed.usage.input_tokens == 12


def test_error_is_recorded_and_reaches_the_app(plane):
    with pytest.raises(KeyError), plane.harness_tracer("desk") as tracer, tracer.tool_call("find"):
        raise KeyError("order")
    listed, spans = only_trace(plane)

    assert listed.failed
    assert spans["execute_tool find"].status_message == "KeyError: 'order'"


def test_step_on_a_bare_thread_stays_in_the_trace(plane):
    def use_tool():
        with tracer.tool_call("find"):
            pass

    with plane.harness_tracer("desk") as tracer, ThreadPoolExecutor() as pool:
        pool.submit(use_tool).result()

    assert only_trace(plane)[0].spans == 2


def test_awkward_text_and_values_lose_nothing(plane):
    cycle = []
    cycle.append(cycle)
    with plane.harness_tracer("desk", name="a\ud800\0", input={"when": {1}}) as tracer:
        tracer.span.set_attributes({"k\ud800": ["v\udfff\0"], "big": 2**70})
        tracer.span.add_event("e\ud800", {"k": "\ud800"})
        tracer.span.set_status(trace.StatusCode.ERROR, "\ud800")
        tracer.set_output(cycle)

    stored = attributes(only_trace(plane)[1][r"a\ud800\x00"])
    assert (stored[r"k\ud800"], stored["big"]) == ([r"v\udfff\x00"], str(2**70))
    assert (stored["evalplane.input"], stored["evalplane.output"]) == (
        '{"when":"{1}"}',
        '"[[...]]"',
    )


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_tracing_fault_does_not_reach_the_app(plane, hook):
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    broken = SpanProcessor()
    setattr(broken, hook, lambda *_, **__: 1 / 0)
    plane.tracer_provider.add_span_processor(broken)

    with plane.harness_tracer("desk") as tracer, tracer.turn(Unprintable()) as turn:
        turn.set_output(Unprintable())


def test_spans_wait_out_an_outage_up_to_a_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "WAITING_BYTES", 25_000)
    with (
        ServerProcess(tmp_path / "server", None) as server,
        evalplane.Client(server.endpoint.address, server.endpoint.api_key) as plane,
    ):
        server.kill()
        for name in "abc":
            plane.tracer.start_span(name, attributes={"text": "x" * 10_000}).end()
        assert not plane.flush()

        server.start()
        plane.get_project()
        assert plane.flush(30)
        assert {listed.name for listed in plane.list_traces()} == {"a", "b"}


def test_flush_says_when_spans_were_refused(plane):
    with evalplane.Client(plane.endpoint.address, "wrong") as stranger:
        stranger.tracer.start_span("refused").end()
        assert not stranger.flush(30)


def test_spans_are_sent_at_close_and_at_exit(plane):
    code = "import evalplane; evalplane.Client().tracer.start_span('exit').end()"
    subprocess.run([sys.executable, "-c", code], env=environment_for(plane.endpoint), check=True)
    plane.tracer.start_span("close").end()
    plane.close()

    assert {listed.name for listed in plane.list_traces()} == {"exit", "close"}
