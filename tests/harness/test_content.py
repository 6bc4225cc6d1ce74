import pytest

from evalplane.errors import InvalidInput
from evalplane.testing import RunFailed, call_run
from tests.resolving.waiting import resolved
from tests.support.chat_server import calls, says


def look():
    """Look around."""


def pay():
    raise AssertionError("a tool that the version left out was called")


def run_version(support, content):
    return call_run(support.run, subject=support.subject, content=content, input="Hi")


def test_version_chooses_among_the_tools_and_rewords_them(desk, chat):
    chat.script(calls(("pay", {})), says("I cannot."))
    content = {"model": "m", "tools": ["look"], "tool_descriptions": {"look": "Peer."}}

    run_version(desk(look, pay), content)

    (offered,) = (tool["function"] for tool in chat.requests[0].body["tools"])
    assert (offered["name"], offered["description"]) == ("look", "Peer.")
    assert 'there is no tool "pay"' in chat.requests[1].messages[-1]["content"]


def test_version_without_tools_or_prompt_sends_neither(desk, chat):
    chat.script(says("Hello."))
    parameters = {"tool_choice": "auto", "parallel_tool_calls": False}

    run_version(desk(look), {"model": "m", "tools": [], "parameters": parameters, "app": [1]})

    assert chat.requests[0].body == {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a prompt", "it must be an object"),
        ({}, '"model" is missing'),
        ({"model": "../other"}, '"model" is wrong'),
        ({"model": "m", "system": 3}, '"system" is wrong'),
        ({"model": "m", "parameters": {"temperature": "0"}}, '"parameters.temperature" is wrong'),
        ({"model": "m", "tools": ["fly"]}, '"tools" names "fly"; the harness\'s tools are look'),
        ({"model": "m", "tool_descriptions": {"fly": ""}}, '"tool_descriptions" names "fly"'),
        ({"model": "m", "base_url": "x"}, '"base_url" is not a known field'),
        *(
            ({"model": "m", "parameters": {name: "x"}}, f'"parameters.{name}" is not a known')
            for name in ("extra_headers", "extra_query", "api_key", "api_base", "messages")
        ),
    ],
)
def test_unusable_version_is_the_agents_error_and_names_the_field(desk, chat, content, words):
    with pytest.raises(RunFailed, match=words) as failed:
        run_version(desk(look), content)

    assert (failed.value.kind, chat.requests) == ("agent", [])


def test_unusable_bootstrap_is_refused_before_it_can_go_live(desk):
    with pytest.raises(InvalidInput, match='bootstrap of harness:desk is unusable: "sytem"'):
        desk(content={"sytem": "Be kind."})


def test_production_answers_from_the_bootstrap_when_a_deploy_renames_a_tool(
    plane, desk, chat, caplog
):
    plane.create_version("harness:desk", {"model": "old", "tools": ["peek"]}, live=True)
    support = desk(look, content={"tools": ["look"]})
    chat.answer = lambda request: says(request.body["model"])

    replies = [support.turn("Hi") for _ in range(2)]

    assert [(reply.text, reply.version_id) for reply in replies] == [("small", None)] * 2
    assert plane.flush()
    assert [trace.version_id for trace in plane.list_traces()] == ["", ""]
    assert caplog.text.count('names "peek"') == 1


def test_production_keeps_the_last_usable_version(plane, desk, chat):
    support = desk(look)
    chat.answer = lambda request: says("Hello.")
    support.turn("Hi")
    plane.create_version("harness:desk", {"model": "m", "tools": ["fly"]}, live=True)
    resolved(plane, version_id="harness:desk@2")

    assert support.turn("Hi").version_id == "harness:desk@1"
