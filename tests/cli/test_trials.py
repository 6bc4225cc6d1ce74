import json
import subprocess
from pathlib import Path

import pytest

from tests.cli.reading import read_until
from tests.support.processes import EVALPLANE

SUBJECT = "harness:sums"
PROPOSE = f"propose {SUBJECT} --changes better.json --title 'Add every time'"
WORKER = f"--worker {Path(__file__).with_name('agents.py')}:scored"
POLICY = """
evidence = ["experiment", "trial"]
trial = { outcome = "resolved", share = 0.5, window = "1s" }
watch.share = 0.1
"""


@pytest.fixture
def tried(sealed_sums):
    sealed_sums.set_policy(SUBJECT, POLICY)
    return sealed_sums


def test_worker_alone_leaves_once_the_trial_begins_and_a_timeout_stays(cli, tried):
    printed = cli(f"{PROPOSE} {WORKER}")

    assert printed.code == 0
    assert "Proposal 1 is on trial" in printed.out
    assert "evalplane proposal watch 1\n" in printed.out
    assert "evalplane proposal stop-trial 1" in printed.out
    assert cli(f"{PROPOSE} {WORKER} --timeout 200ms").code == 1


def test_stopped_trial_waits_for_a_person_who_can_start_another(cli, tried):
    cli(f"{PROPOSE} {WORKER}")

    assert cli("proposal stop-trial 1 --reason Holiday --json").json["state"] == "waiting"
    watched = cli("proposal watch 1")
    assert watched.code == 4
    assert "To start another trial:\n  evalplane proposal resume 1\n" in watched.out
    assert cli("proposal resume 1 --json").json["trial"]["state"] == "running"


def test_held_proposal_goes_on_trial_when_promoted_and_a_second_one_queues(cli, tried):
    assert "To start its trial" in cli(f"{PROPOSE} {WORKER} --hold").out

    assert "Proposal 1 is on trial: running" in cli("proposal promote 1").out
    Path("better.json").write_text('{"every": 1, "tone": "kind"}')
    assert "Proposal 2 is queued for a trial" in cli(f"{PROPOSE} {WORKER}").out


def test_wait_follows_the_trial_to_its_verdict_and_the_watch_is_shown(cli, tried):
    cli(f"{PROPOSE} {WORKER}")
    command = [*EVALPLANE, "proposal", "watch", "1", "--json"]

    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as watching:
        read_until(watching.stderr, "Proposal 1 is on trial")
        for session in map(str, range(100)):
            is_better = tried.resolve(SUBJECT, sticky_key=session).content["every"] == 1
            tried.feedback(SUBJECT, sticky_key=session, name="resolved", value=is_better)
        out, _ = watching.communicate(timeout=60)

    assert (watching.returncode, json.loads(out)["state"]) == (0, "promoted")
    text = " ".join(cli("proposal show 1").out.split())
    assert "Candidate: resolved 1.0000 and 0.0% errors" in text
    assert "watch running" in text
    assert "**watch** running" in cli("proposal show 1 --markdown").out
    assert cli("proposal stop-trial 1 --json").json["watch"]["state"] == "ended"


def test_command_that_has_the_directory_to_itself_does_not_wait_for_sessions(cli):
    Path("first.json").write_text('{"every": 4}')
    Path("better.json").write_text('{"every": 1}')
    Path("policy.toml").write_text('evidence = ["trial"]\ntrial.outcome = "resolved"')
    cli(f"version create {SUBJECT} first.json --live")
    cli(f"policy set {SUBJECT} policy.toml")
    cli(PROPOSE)

    printed = cli("proposal watch 1")

    assert printed.code == 1
    assert "the trial gets no session" in printed.err
