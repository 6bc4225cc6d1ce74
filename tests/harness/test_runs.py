"""A harness inside runs: whose fault an error is, aborts, and the worker."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import evalplane
from evalplane.testing import RunFailed, call_run
from tests.support.chat_server import Hang, Response, calls, fails, says


def run_turn(support, run=None):
    return call_run(run or support.run, subject=support.subject, content={"model": "m"}, input="Hi")


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (fails(429), "rate limited"),
        (fails(500), "infrastructure"),
        (fails(401), "infrastructure"),
        (fails(402), "infrastructure"),
        (fails(407), "infrastructure"),
        (fails(400), "agent"),
        (fails(404, "no such model"), "agent"),
        (Response(b"<html>tunnel offline</html>", 404), "infrastructure"),
        (Response({"detail": "Not Found"}, 404), "infrastructure"),
        (says("The ans", finish_reason="error"), "infrastructure"),
        (Response(b"<html>", headers={"content-type": "text/html"}), "infrastructure"),
        (Response(b'{"choices": ['), "infrastructure"),
        (Response({"choices": []}), "infrastructure"),
        (Response({"choices": [{"message": {"tool_calls": [{}]}}]}), "infrastructure"),
        (Response({"error": {"message": "upstream is down"}}), "infrastructure"),
    ],
)
def test_models_failure_is_blamed_on_the_right_party(desk, chat, response, kind):
    chat.script(response)

    with pytest.raises(RunFailed) as failed:
        run_turn(desk())

    assert failed.value.kind == kind


def test_refused_connection_is_an_infrastructure_error(desk, chat):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = chat.client().with_options(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(RunFailed, match="APIConnectionError") as failed:
            run_turn(desk(client=client))

    assert failed.value.kind == "infrastructure"


@pytest.mark.parametrize(("status", "kind"), [(429, "rate limited"), (503, "infrastructure")])
def test_tools_outage_ends_the_turn_and_is_not_the_agents(desk, chat, status, kind):
    def search():
        chat.client().chat.completions.create(model="m", messages=[])

    chat.script(calls(("search", {})), fails(status), says("Never asked for."))

    with pytest.raises(RunFailed) as failed:
        run_turn(desk(search))

    assert (failed.value.kind, len(chat.requests)) == (kind, 2)


@pytest.mark.parametrize("kind", [None, openai.OpenAI, openai.AsyncOpenAI])
def test_abort_ends_a_turn_in_the_middle_of_a_model_call(desk, chat, turn, kind):
    support, hang, raised = desk(client=kind and chat.client(kind)), Hang(), []
    chat.script(hang)

    def run(run):
        def abort():
            hang.reached.wait()
            run.signal.abort(evalplane.AbortReason.CANCELLED)

        with ThreadPoolExecutor() as threads:
            threads.submit(abort)
            with pytest.raises(evalplane.RunAborted) as aborted:
                turn(support, "Hi")
            raised.append(aborted.value.reason)

    with pytest.raises(evalplane.RunAborted):
        run_turn(support, run)

    assert raised == ["cancelled"]
    # A blocking client's request cannot be interrupted, only left behind.
    assert kind is openai.OpenAI or hang.hung_up.wait(60)


def test_no_tool_starts_after_the_abort(desk, chat, turn):
    paid = []

    def cancel():
        evalplane.current_run().signal.abort(evalplane.AbortReason.CANCELLED)

    def pay():
        paid.append(True)

    support = desk(cancel, pay)
    chat.script(calls(("cancel", {}), ("pay", {})))

    with pytest.raises(evalplane.RunAborted):
        run_turn(support, lambda run: turn(support, "Hi"))

    assert (paid, len(chat.requests)) == ([], 1)


def test_input_that_is_no_conversation_says_what_to_do(desk):
    support = desk()

    with pytest.raises(RunFailed, match="your own run function"):
        call_run(support.run, subject=support.subject, content={"model": "m"}, input={"q": "Hi"})


def echo(request):
    said = [message["content"] for message in request.messages if message["role"] != "assistant"]
    return says(" ".join(said))


def start_experiment(plane, items):
    plane.create_version("harness:desk", {"system": "Be brief.", "model": "gpt-4o-mini"})
    plane.import_items("cases", items, subject="harness:desk")
    return plane.create_experiment("harness:desk", dataset="cases", candidate=2)


def test_worker_bootstraps_and_converses_on_the_runs_version(plane, desk, chat):
    chat.answer = echo
    worker = desk().eval_worker(grade=lambda output, expected: output == expected)
    items = [
        {"input": "a", "expected": "Be brief. a"},
        {"input": ["b", "c"], "expected": "Be brief. b c"},
        {"input": {"turns": ["d", "e", "f"]}, "expected": "Be brief. d e f"},
    ]
    experiment = start_experiment(plane, items)

    while worker.run_once().claimed:
        pass

    runs = list(plane.list_runs(experiment.id))
    assert [run.scores[0].value for run in runs] == [1, 1, 1]
    assert sorted(run.usage.input_tokens for run in runs) == [10, 20, 30]
    assert all(run.usage.cost_usd > 0 for run in runs)


async def test_rate_limits_lower_no_score(plane, desk, chat):
    chat.script(*[fails(429)] * 3)
    chat.answer = echo
    worker = await desk().eval_worker_async(grade=lambda output, _: output == "Be brief. a")
    experiment = start_experiment(plane, [{"input": "a"}])

    while (await worker.run_once()).claimed:
        pass

    arm = plane.get_report(experiment.id).report.candidate
    assert (arm.scores[0].mean, len(chat.requests)) == (1, 4)


def test_turn_is_traced_with_its_model_and_tool_calls(plane, desk, chat):
    def missing(order: str):
        raise LookupError(order)

    chat.script(calls(("missing", {"order": "ORD-1"})), says("Sorry."))
    worker = desk(missing).eval_worker()
    experiment = start_experiment(plane, [{"input": "Where?"}])

    worker.run_once()

    (listed,) = plane.list_traces(experiment_id=experiment.id)
    trace = plane.get_trace(listed.id)
    steps = [
        (json.loads(span.attributes_json).get("gen_ai.operation.name"), span.failed)
        for span in trace.spans
    ]
    assert steps == [("chat", False), ("execute_tool", True), ("chat", False), (None, False)]
    assert (listed.version_id, listed.failed) == ("harness:desk@2", False)


def test_graders_model_calls_are_not_the_agents_usage(plane, desk, chat):
    chat.answer = echo
    judge = plane.harness("judge", bootstrap={"model": "gpt-4o"})
    worker = desk().eval_worker(grade=lambda output, _: judge.turn(output).text == output)
    experiment = start_experiment(plane, [{"input": "a"}])

    worker.run_once()

    (run,) = plane.list_runs(experiment.id)
    assert (run.scores[0].value, run.usage.input_tokens, run.usage.output_tokens) == (1, 10, 3)


PARTS = [{"type": "text", "text": "Hi"}]


@pytest.mark.parametrize("turns", [[PARTS], ["Hello", PARTS]])
def test_trace_with_content_parts_replays_as_an_item(plane, desk, chat, turns):
    chat.answer = lambda request: says("Yes?")
    support = desk()
    conversation = support.conversation()
    for message in turns:
        conversation.turn(message)
        assert plane.flush()
    plane.create_dataset("mined", subject=support.subject)
    plane.add_trace_item(next(plane.list_traces()).id, dataset="mined")
    plane.create_experiment(support.subject, dataset="mined", candidate=1)

    assert support.eval_worker().run_once().completed == 1
    assert chat.requests[-1].messages == chat.requests[len(turns) - 1].messages
