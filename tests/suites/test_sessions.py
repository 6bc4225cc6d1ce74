import os
import shlex
import threading

import pytest

from evalplane import RateLimited
from evalplane.errors import InvalidInput
from evalplane.suites import AgentSession, Effort, Setting, command_agent, harness_agent
from evalplane.suites.conversation import Ending, converse
from evalplane.worker import AbortReason, AbortSignal
from tests.support.chat_server import Hang, calls, chat, fails, says  # noqa: F401

# ruff: noqa: F811


def script(text):
    return shlex.join(["sh", "-c", text, "agent"])


@pytest.fixture
def talk(workspace, sandbox):
    def through(agent, *prompts, content=None, signal=None, hidden=()):
        content = content or {"model": "small"}
        setting = Setting(workspace, content, sandbox, signal or AbortSignal(), hidden)
        return converse(agent, setting, prompts or ["Build it."])

    return through


def tool_results(conversation):
    return [message["content"] for message in conversation.history if message["role"] == "tool"]


def test_command_that_cannot_continue_is_told_the_whole_conversation(talk, workspace):
    talk(command_agent(script("cat > told; echo I built it")), "First.", "Second.")

    told = (workspace / "told").read_text()
    assert told == "[user]\nFirst.\n\n[assistant]\nI built it\n\n\n[user]\nSecond."


def test_command_continues_its_own_conversation_from_its_home(talk):
    agent = command_agent(
        script('echo "$1" > ~/.memory') + " {prompt}",
        continue_with=script('cat ~/.memory; echo "$1"') + " {prompt}",
    )

    conversation = talk(agent, "It's $HOME; `id`", "Second.")

    assert conversation.last_reply == "It's $HOME; `id`\nSecond.\n"


def test_version_reaches_a_command_only_as_text(talk, workspace):
    content = {"system": "--be-brief", "command": "touch ran", "agent": "command:touch ran"}

    conversation = talk(command_agent(script('echo "$#:$1"') + " {prompt}"), content=content)

    assert conversation.last_reply == "1:[system]\n--be-brief\n\n[user]\nBuild it.\n"
    assert not any(workspace.iterdir())


def test_command_gets_only_the_named_variables(talk, monkeypatch):
    monkeypatch.setenv("NAMED", "given")
    monkeypatch.setenv("UNNAMED", "kept")

    conversation = talk(command_agent(script('echo "$NAMED/$UNNAMED"'), environment=["NAMED"]))

    assert conversation.last_reply == "given/\n"


@pytest.mark.parametrize(
    ("ending", "commands"),
    [
        (Ending.AGENT_ERROR, "echo 'I give up at line 429'; exit 1"),
        (Ending.FINISHED, "echo 'I added a rate limit'"),
        (Ending.INFRASTRUCTURE_ERROR, "echo 'API Error: 401 token expired'; exit 1"),
        (Ending.INFRASTRUCTURE_ERROR, "exit 75"),
        (Ending.AGENT_ERROR, "echo 'I could not write the rate limiter'; exit 1"),
    ],
)
def test_command_ends_by_its_exit_code_and_last_words(talk, ending, commands):
    assert talk(command_agent(script(commands))).ending is ending


@pytest.mark.parametrize(
    ("words", "is_rate_limit"),
    [
        ("requests.exceptions.HTTPError: 503 Server Error: Service Unavailable", False),
        ("HTTP/1.1 502", False),
        ("ModelHTTPError: status_code: 500, model_name: small", False),
        ("Error: read ECONNRESET", False),
        ("httpx.ConnectError: [Errno -2] Name or service not known", False),
        ("curl: (7) Failed to connect to localhost port 8080", False),
        ("Incorrect API key provided", False),
        ("429 Too Many Requests", True),
        ("API Error: 429", True),
        ("Rate limit reached for small", True),
    ],
)
def test_command_tells_of_an_outage_in_the_words_of_its_client(talk, words, is_rate_limit):
    conversation = talk(command_agent(script(f"echo '{words}'; exit 1")))

    assert conversation.ending is Ending.INFRASTRUCTURE_ERROR
    assert isinstance(conversation.error, RateLimited) is is_rate_limit


def test_talkative_command_still_gets_its_later_prompts_as_an_argument(talk, workspace):
    talkative = r'printf %s "$1" > told; yes 💭 | head -c 200000; printf "\0Built."'

    conversation = talk(command_agent(script(talkative) + " {prompt}"), "One.", "Two.", "Three.")

    assert conversation.ending is Ending.FINISHED
    told = (workspace / "told").read_text()
    assert told.startswith("[user]\nOne.")
    assert told.endswith("Built.\n\n[user]\nThree.")


def test_prompt_inside_a_longer_word_is_refused():
    with pytest.raises(InvalidInput, match="a word of its own"):
        command_agent("echo --message={prompt}")


def test_script_is_found_from_the_users_directory_and_must_be_shown(talk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.sh").write_text("echo Built.")

    unseen = talk(command_agent("sh agent.sh"))

    assert unseen.ending is Ending.INFRASTRUCTURE_ERROR
    assert "--allow-path" in unseen.error_line
    assert talk(command_agent("sh agent.sh", paths=["agent.sh"])).last_reply == "Built.\n"


def test_session_whose_turn_would_never_run_is_refused():
    with pytest.raises(InvalidInput, match="plain def"):

        class Unawaited(AgentSession):
            async def send(self, prompt): ...


def test_program_that_the_sandbox_does_not_show_is_no_fault_of_the_agent(talk, tmp_path):
    program = tmp_path / "agent"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)

    assert talk(command_agent(str(program))).ending is Ending.INFRASTRUCTURE_ERROR
    assert talk(command_agent(str(program), paths=[program])).ending is Ending.FINISHED


def test_command_reports_its_usage_on_its_last_line(talk):
    line = '{"usage": {"input_tokens": 7, "output_tokens": 2}, "total_cost_usd": 0.25}'

    conversation = talk(command_agent(script(f"echo working; echo '{line}'")), "One.", "Two.")

    assert Effort.total(conversation.turns) == Effort(14, 4, 0.5)


def test_harness_writes_and_runs_code_in_one_conversation(talk, chat):
    chat.script(
        calls(("write_file", {"path": "lib/six.py", "content": "N = 6"}), ("list_files", {})),
        says("Written."),
        calls(
            ("run_python", {"code": "import os, lib.six as s; print(s.N * 7, *os.environ)"}),
            ("read_file", {"path": "lib/six.py"}),
        ),
        says("Done."),
    )

    conversation = talk(harness_agent(), "Write.", "Run.")

    _, listed, ran, read = tool_results(conversation)
    assert (listed, read) == ("lib/six.py", "N = 6")
    assert ran.startswith("42 ")
    assert "OPENAI_API_KEY" not in ran
    assert conversation.history[:-1] == chat.requests[-1].messages
    assert [m["content"] for m in conversation.history if m["role"] == "user"] == ["Write.", "Run."]
    assert Effort.total(conversation.turns) == Effort(40, 12, None, 4, 0)


@pytest.mark.parametrize("path", ["../outside/note", "{outside}/note", "link", "folder/note"])
def test_harness_tools_stay_in_the_workspace(talk, chat, workspace, tmp_path, path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "note").write_text("private")
    (workspace / "link").symlink_to(outside / "note")
    (workspace / "folder").symlink_to(outside)
    path = path.format(outside=outside)
    chat.script(
        calls(("read_file", {"path": path}), ("write_file", {"path": path, "content": "changed"})),
        says("Done."),
    )

    results = tool_results(talk(harness_agent()))

    assert ["outside the workspace" in result for result in results] == [True, True]
    assert (outside / "note").read_text() == "private"


@pytest.mark.timeout(30)
def test_harness_does_not_block_on_a_pipe(talk, chat, workspace):
    os.mkfifo(workspace / "pipe")
    chat.script(calls(("read_file", {"path": "pipe"})), says("Done."))

    assert "not a regular file" in tool_results(talk(harness_agent()))[0]


def test_turn_that_dies_keeps_its_history_and_has_no_usage(talk, chat):
    chat.script(calls(("list_files", {})), fails(503))

    conversation = talk(harness_agent())

    assert conversation.ending is Ending.INFRASTRUCTURE_ERROR
    assert tool_results(conversation) == ["The workspace is empty."]
    assert Effort.total(conversation.turns) == Effort()


@pytest.mark.timeout(30)
def test_harness_hangs_up_when_its_time_is_over(talk, chat):
    chat.script(hang := Hang())
    signal = AbortSignal()

    def run_out_of_time():
        hang.reached.wait()
        signal.abort(AbortReason.TIMED_OUT)

    threading.Thread(target=run_out_of_time, daemon=True).start()

    assert talk(harness_agent(), signal=signal).ending is Ending.OUT_OF_TIME
    assert hang.hung_up.wait(10)
