import json
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.cli.conftest import cli, plane, use_server  # noqa: F401
from tests.support.chat_server import calls, chat, says  # noqa: F401
from tests.support.processes import EVALPLANE

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("sandbox")

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "app_builder"
APP = "class App:\n def __init__(self, storage): pass\n def answer(self): return {}\n"
TASK = """
from evalplane.suites import Task, check

@check
def answers(app):
    assert app.call("answer") == 42

task = Task({name!r}, ["Build {name}."], [answers], {tier!r})
"""
SESSION = f"""
from evalplane.suites import AgentSession

class Builder(AgentSession):
    def send(self, prompt):
        print("a stray print")
        (self.setting.workspace / "app.py").write_text({APP.format(42)!r})
"""


def write_suite(folder, **tiers):
    folder.mkdir()
    for name, tier in tiers.items():
        (folder / f"{name}.py").write_text(TASK.format(name=name, tier=tier))
    return folder


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "own.py").write_text(SESSION)
    return write_suite(tmp_path / "suite", desk="required", doc="frontier", ledger="required")


def command(script):
    return "command:" + shlex.join(["sh", "-c", script])


@pytest.mark.parametrize(("agent", "code", "passed"), [("reference", 0, 1), ("flawed", 3, 0)])
def test_example_passes_on_reference_apps_and_fails_on_flawed_ones(cli, agent, code, passed):
    printed = cli(f"suite run --agent {agent} --out run.json", EXAMPLE)

    assert printed.code == code, printed.out
    assert "installs known code and measures no model" in printed.out
    tasks = json.loads(Path("run.json").read_text())["tasks"]
    assert [(task["valid"], task["passed"]) for task in tasks] == [(1, passed)] * 8


def test_known_apps_of_one_task_take_turns(cli):
    line = "suite run --agent reference --task appointment_desk --trials 2 --json"

    (task,) = cli(line, EXAMPLE).json["tasks"]

    assert len({trial["history"][-1]["content"] for trial in task["trials"]}) == 2


def test_run_leaves_nothing_on_a_named_server_or_in_the_directory(cli, plane, suite):
    report = cli("suite run suite --agent own.py:Builder --tier required --json").json

    assert [(task["name"], task["passed"]) for task in report["tasks"]] == [
        ("desk", 1),
        ("ledger", 1),
    ]
    assert list(plane.list_subjects()) == []
    assert not Path(".evalplane").exists()


def test_run_on_a_subject_is_kept_and_changes_nothing_that_gates(cli, plane, suite):
    cli("suite run suite --agent own.py:Builder --model small --task doc --subject harness:builder")

    (experiment,) = plane.list_experiments(subject="harness:builder")
    (run,) = plane.export_runs(experiment.id)
    assert {score.name: score.value for score in run.scores} == {"score": 1, "doc/answers": 1}
    assert plane.get_version("harness:builder", 1).content_json == '{"model":"small"}'
    assert list(plane.list_datasets()) == []


def test_command_never_sees_the_suite_even_in_an_allowed_path(cli, suite, tmp_path):
    (suite / "solutions").mkdir()
    (suite / "solutions" / "known.py").touch()
    agent = command(f"find {tmp_path} -name '*.py'")

    printed = cli("suite run suite --task desk --allow-path . --json --agent", agent)

    (trial,) = json.loads(printed.out)["tasks"][0]["trials"]
    assert trial["history"][-1]["content"].split() == [str(tmp_path / "own.py")]


def test_workflow_pools_its_shards_into_one_verdict(suite, chat, tmp_path):
    workflow = (ROOT / "examples/ci/suite-nightly.yml").read_text()
    scripts = [textwrap.dedent(s) for s in re.findall(r"run: \|\n((?: {10}.+\n)+)", workflow)]
    shard, report = (script for script in scripts if script.startswith("evalplane"))
    chat.answer = lambda request: says("I give up.")
    (suite / "doc.py").unlink()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GITHUB_STEP_SUMMARY": "summary.md",
        "MODEL": "small",
        "TRIALS": "2",
        "SHARDS": "3",  # the last shard has no task
    }

    def exit_code(script, number=0):
        variables = environment | {"SHARD": str(number)}
        return subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables).returncode

    assert [exit_code(shard, number) for number in (1, 2, 3)] == [0, 0, 0]
    assert exit_code(report) == 3
    assert "below 1 on desk, ledger." in (tmp_path / "summary.md").read_text()
    assert len(chat.requests) == 4


def test_ctrl_c_leaves_no_process_or_workspace_behind(suite, tmp_path):
    """Every process of the agent holds the pipe open, so its end is the end of them all."""
    os.mkfifo(pipe := tmp_path / "pipe")
    (scratch := tmp_path / "scratch").mkdir()
    agent = command(f"exec 3> {pipe}; setsid sleep 600 & echo started >&3; wait")
    options = ["--task", "desk", "--allow-path", pipe, "--agent", agent]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with (
        subprocess.Popen([*EVALPLANE, "suite", "run", suite, *options], env=environment) as process,
        pipe.open("rb", buffering=0) as held,
    ):
        assert held.readline() == b"started\n"

        process.send_signal(signal.SIGINT)

        assert process.wait(30) == 130
        assert select.select([held], [], [], 0)[0], "a process still holds the pipe"
    assert list(scratch.iterdir()) == []


def test_ctrl_c_does_not_wait_for_the_harnesss_tool(chat, workspace):
    os.mkfifo(pipe := workspace / "pipe")
    code = "import time; pipe = open('pipe', 'w'); time.sleep(20); print('ran on', file=pipe)"
    chat.script(calls(("run_python", {"code": code + "; pipe.close()"})))
    options = ["--agent", "harness", "--model", "small", "--workspace", workspace]
    line = [*EVALPLANE, "suite", "prompt", "Hello", *options]
    with subprocess.Popen(line, stderr=subprocess.PIPE) as process, pipe.open() as held:
        process.send_signal(signal.SIGINT)

        assert held.read() == ""
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == 130


def test_prompt_keeps_its_workspace(cli):
    printed = cli("suite prompt Hello --workspace kept --agent", command("cat > told; echo Done"))

    assert (printed.code, printed.out, Path("kept/told").read_text()) == (0, "Done\n", "Hello")


def test_prompt_says_why_the_agent_did_not_finish(cli):
    printed = cli("suite prompt Hello --workspace kept --timeout 50ms --agent", "command:sleep 600")

    assert printed.code == 1
    assert "the agent is out of time" in printed.err


def test_list_shows_each_task(cli, suite):
    listed = cli("suite list suite --json").json

    assert {task["task"]: task["tier"] for task in listed} == {
        "desk": "required",
        "doc": "frontier",
        "ledger": "required",
    }


@pytest.mark.parametrize(
    ("options", "code", "complaint"),
    [
        ("--agent claude", 2, "command:PROGRAM"),
        ("--agent harness", 2, "needs --model"),
        ("--agent harness --content typo.json", 1, "sytem"),
        ("--agent command:no-such-agent", 1, '"no-such-agent" is not installed'),
        ("--agent command:true --model small", 2, "takes no --model"),
        ("--agent command:true --task dsek", 1, "its tasks are desk, doc, ledger"),
        ("--agent command:true --task doc --tier required", 1, "nothing to run"),
        ("--agent command:true --shard 0/2", 2, "write I/N"),
        ("--agent command:true --out missing/run.json", 1, "cannot write"),
        ("--agent command:true --sandbox-command false", 1, "--unsafe-no-sandbox"),
        ("--agent reference", 1, 'no reference app for "desk"'),
    ],
)
def test_slips_are_refused_before_any_trial(cli, suite, chat, options, code, complaint):
    Path("typo.json").write_text('{"model": "small", "sytem": "Build."}')

    printed = cli(f"suite run suite {options}")

    assert (printed.code, printed.out) == (code, "")
    assert complaint in printed.err


def test_suite_gates_proposals_through_an_ordinary_worker(cli, plane, chat, tmp_path):
    """The model builds a task's app rightly when its system prompt names the task."""
    frontier = [f"hard{number}" for number in range(8)]
    write_suite(tmp_path / "suite", desk="required", **dict.fromkeys(frontier, "frontier"))
    manual = (ROOT / "docs/suites.md").read_text()
    Path("builder.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.S)[-1])
    policy = re.search(r"```toml\n(.*?)```", manual, re.S)[1]
    plane.create_version("harness:builder", {"model": "small", "system": "desk"}, live=True)
    plane.set_policy("harness:builder", policy + "trials = 1\n")

    def build(request):
        system, prompt, *later = (message["content"] for message in request.messages)
        answer = 42 if prompt.removeprefix("Build ").rstrip(".") in system.split() else 0
        writing = calls(("write_file", {"path": "app.py", "content": APP.format(answer)}))
        return says("Done.") if later else writing

    def propose(*known):
        Path("change.json").write_text(json.dumps({"system": " ".join(known)}))
        line = "propose harness:builder --changes change.json --title T --worker builder.py:run"
        return cli(line)

    chat.answer = build
    assert cli("suite import suite --name apps --subject harness:builder --holdout").code == 0

    forgetful = propose(*frontier)
    assert forgetful.code == 3
    assert "fell short" in forgetful.out
    better = propose("desk", *frontier)
    assert better.code == 0, better.out
    assert plane.get_version("harness:builder").number == 3
