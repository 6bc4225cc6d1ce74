import asyncio
import subprocess
import sys
import threading

import openai
import pytest

import evalplane
from evalplane.errors import InvalidInput
from evalplane.harness import StepLimitReached
from tests.support.chat_server import calls, completion, fails, says


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def shout(text: str) -> str:
    await asyncio.sleep(0)
    return text.upper()


@pytest.mark.parametrize("kind", [None, openai.OpenAI, openai.AsyncOpenAI])
def test_turn_runs_tools_until_the_model_answers(desk, chat, turn, kind):
    support = desk(
        add, shout, content={"parameters": {"top_k": 5}}, client=kind and chat.client(kind)
    )
    chat.script(calls(("add", {"a": 1, "b": 2}), ("shout", {"text": "hi"})), says("Three."))

    reply = turn(support, "Sum?")

    assert (reply.text, reply.version_id) == ("Three.", "harness:desk@1")
    assert [(call.name, call.arguments, call.result) for call in reply.tool_calls] == [
        ("add", {"a": 1, "b": 2}, "3"),
        ("shout", {"text": "hi"}, "HI"),
    ]
    assert reply.usage == evalplane.Usage(input_tokens=20, output_tokens=6)
    last = chat.requests[-1]
    assert (last.body["model"], last.body["top_k"]) == ("small", 5)
    assert last.messages == [{"role": "system", "content": "Be kind."}, *reply.messages[:-1]]
    _, asked, *results, _ = reply.messages
    assert [m["tool_call_id"] for m in results] == [call["id"] for call in asked["tool_calls"]]


def test_conversation_keeps_its_history_but_not_a_failed_turn(desk, chat, turn):
    conversation = desk().conversation()
    chat.script(says("one"), fails(400), says("three"))

    turn(conversation, "1")
    with pytest.raises(openai.BadRequestError):
        turn(conversation, "2")
    turn(conversation, "3")

    assert [m["content"] for m in chat.requests[-1].messages] == ["Be kind.", "1", "one", "3"]
    assert [m["content"] for m in conversation.messages] == ["1", "one", "3", "three"]


def test_conversation_resumes_from_stored_messages(desk, chat):
    support = desk()
    chat.script(says("one"), says("two"))

    support.conversation(messages=support.turn("1").messages).turn("2")

    assert [m["content"] for m in chat.requests[-1].messages] == ["Be kind.", "1", "one", "2"]


def test_production_trace_has_the_session_and_replays_as_an_item(plane, desk, chat):
    conversation = desk().conversation(session="customer-7")
    chat.script(says("one"), says("two"))
    conversation.turn("1")
    conversation.turn("2")
    assert plane.flush()
    plane.import_items("cases", [{"input": "0"}], subject="harness:desk")

    traces = plane.list_traces(session="customer-7", source="production")

    inputs = {plane.add_trace_item(trace.id, dataset="cases").input_json for trace in traces}
    assert inputs == {'"1"', '{"turns":["1","2"]}'}


def test_steps_are_bounded_and_the_last_steps_tools_do_not_run(desk, chat, turn):
    chat.answer = lambda _: calls(("add", {"a": 1, "b": 1}))

    with pytest.raises(StepLimitReached, match="3 model calls") as reached:
        turn(desk(add, max_steps=3), "Go on")

    assert (len(chat.requests), len(reached.value.reply.tool_calls)) == (3, 2)


def test_forced_tool_choice_holds_for_the_first_step_only(desk, chat):
    chat.script(calls(("add", {"a": 1, "b": 1})), says("Two."))

    desk(add, content={"parameters": {"tool_choice": "required"}}).turn("Sum?")

    assert [request.body.get("tool_choice") for request in chat.requests] == ["required", None]


def test_loose_replies_of_compatible_servers_are_understood(desk, chat):
    loose = {"function": {"name": "add", "arguments": {"a": 1, "b": 2}}, "signature": "s"}
    chat.script(completion({"tool_calls": [loose]}, usage=None), says(None))

    reply = desk(add).turn("Sum?")

    assert (reply.text, reply.tool_calls[0].result, reply.usage) == ("", "3", evalplane.Usage())
    (repeated,) = chat.requests[-1].messages[2]["tool_calls"]
    assert (repeated["id"], repeated["signature"]) == (reply.messages[2]["tool_call_id"], "s")


def test_blocking_turn_calls_plain_tools_on_the_callers_thread(desk, chat):
    def thread() -> int:
        return threading.get_ident()

    chat.script(calls(("thread", "")), says("Done."))

    assert desk(thread).turn("Go").tool_calls[0].result == str(threading.get_ident())


async def test_blocking_tools_of_async_turns_run_side_by_side(desk, chat):
    everyone = threading.Barrier(40, timeout=60)

    def meet() -> int:
        return everyone.wait()

    support = desk(meet)
    chat.answer = lambda request: calls(("meet", {})) if len(request.messages) == 2 else says("Met")

    replies = await asyncio.gather(*(support.turn_async("Go") for _ in range(40)))

    assert sorted(int(reply.tool_calls[0].result) for reply in replies) == list(range(40))


def test_blocking_turn_inside_an_async_tool_is_refused_rather_than_deadlocked(desk, chat):
    async def delegate() -> str:
        return support.turn("Inner").text

    support = desk(delegate)
    chat.script(calls(("delegate", {})), says("Done."))

    assert "await its _async twin" in support.turn("Outer").tool_calls[0].result


def test_no_endpoint_is_assumed(desk, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "")

    with pytest.raises(evalplane.InfrastructureError, match="set OPENAI_BASE_URL"):
        desk().turn("Hi")


def test_message_must_be_text_or_content_parts(desk):
    with pytest.raises(InvalidInput, match="not dict"):
        desk().turn({"text": "Hi"})


def test_only_model_calls_need_openai(tmp_path):
    program = """
import sys
sys.modules["openai"] = sys.modules["pydantic"] = sys.modules["pytest"] = None
import evalplane, evalplane.scorers, evalplane.testing
try:
    evalplane.Client().harness("desk", bootstrap={"model": "small"})
except evalplane.EvalplaneError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    assert printed == "calling a model needs openai; pip install 'evalplane[openai]'\n"
