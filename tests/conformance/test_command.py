import json
import os
import select
import subprocess
import sys
from pathlib import Path
from signal import SIGKILL, SIGTERM

import pytest

from evalplane.cli import run
from evalplane.conformance.scenarios import SCENARIOS
from tests.support.processes import EVALPLANE

FLAWED = [sys.executable, str(Path(__file__).with_name("flawed_worker.py"))]


def test_a_mistake_is_told_and_exits_3(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    chosen = ["--scenario", "hello", "--scenario", "drain"]

    assert run(["conformance", *chosen, "--", *FLAWED, "leaves-on-drain"]) == 3

    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("ok    hello")
    assert lines[1] == "FAIL  drain             the worker exited with code 0; it was to reconnect"
    assert lines[-1] == "1 of 2 passed."


def test_a_command_that_never_connects_is_tried_once_and_its_words_are_shown(capsys):
    assert run(["conformance", "--json", "--", "sh", "-c", "echo no such module; exit 9"]) == 3

    mistake = "the worker exited with code 9; it was to connect and send Hello"
    assert json.loads(capsys.readouterr().out) == {
        "passed": False,
        "scenarios": [{"scenario": "hello", "mistake": mistake, "printed": ["no such module"]}],
        "untried": list(SCENARIOS)[1:],
    }


def test_a_missing_program_and_an_unknown_scenario_are_named(capsys):
    assert run(["conformance", "--", "./no-such-worker"]) == 1
    assert "./no-such-worker: No such file" in capsys.readouterr().err
    assert run(["conformance", "--scenario", "nap", "--", "true"]) == 2
    assert 'there is no "nap"' in capsys.readouterr().err


def test_it_needs_nothing_of_the_server_extra():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['evalplane_server', 'grpc_health', "
        "'grpc_reflection', 'sqlalchemy', 'uvloop'])); from evalplane.cli import main; main()"
    )
    arguments = ["conformance", "--scenario", "result", "--", *FLAWED, "none"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


@pytest.mark.parametrize(("sent", "code"), [(None, 0), (SIGTERM, 130), (SIGKILL, -SIGKILL)])
def test_no_process_is_left_behind(tmp_path, sent, code):
    """The worker's child holds a pipe open for as long as it lives."""
    os.mkfifo(pipe := tmp_path / "pipe")
    launcher = ["sh", "-c", 'trap "" TERM; exec 3>"$0"; sleep 100 & "$@"', pipe, *FLAWED]
    scenario, flaw = ("heartbeat", "silent-when-idle") if sent else ("result", "none")
    command = [*EVALPLANE, "conformance", "--scenario", scenario, "--", *launcher, flaw]

    with subprocess.Popen(command) as checking, pipe.open() as held:
        if sent:
            checking.send_signal(sent)
        assert checking.wait() == code
        assert select.select([held], [], [], 20)[0]
