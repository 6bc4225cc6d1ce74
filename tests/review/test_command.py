import json
from pathlib import Path

import pytest

from tests.review.desk import FIX, SUBJECT, items, suggests

WORKER = f"--worker {Path(__file__).with_name('desk.py')}:answer"


@pytest.fixture
def command(cli, desk, chat):
    desk.add_items("tickets", items(60, "holdout", "sealed"))
    return lambda more="": cli(f"review {SUBJECT} --model critic --base-url {chat.base_url} {more}")


def test_worker_does_the_whole_job_in_private_pools(desk, chat, command):
    chat.script(suggests(FIX))

    printed = command(f"{WORKER} --hold --json").json

    assert (printed["ending"], printed["proposal"]["state"]) == ("helped", "held")
    assert printed["rounds"][0]["suggestion"]["changes"] == FIX
    assert all(experiment.pool.startswith("private-") for experiment in desk.list_experiments())


def test_proposal_is_left_to_the_pool_that_the_policy_names(desk, chat, command):
    desk.set_policy(SUBJECT, 'experiment.pool = "team"')
    chat.script(suggests(FIX))

    printed = command(WORKER)

    assert (printed.code, desk.get_proposal(1).evidence.pool) == (0, "team")
    assert "Round 1 helped: Learn more" in printed.out
    assert "evalplane proposal watch 1\n" in printed.out


def test_waiting_review_exits_by_the_verdict(desk, serving, chat, command):
    desk.set_policy(SUBJECT, 'autonomy = "review"')
    chat.script(suggests(FIX))

    assert command("--wait").code == 4


def test_no_round_helping_is_said_and_exits_3(serving, chat, command):
    chat.script(suggests({"tone": "kind"}), suggests({"tone": "kind"}))

    printed, as_json = command("--max-rounds 1"), command("--max-rounds 1 --json")

    assert (printed.code, as_json.code) == (3, 3)
    assert "No round helped, so nothing was proposed" in printed.out
    assert json.loads(as_json.out)["proposal"] is None


def test_nothing_to_fix_exits_0(desk, serving, command):
    desk.create_version(SUBJECT, FIX, live=True)

    printed = command()

    assert (printed.code, "Nothing to fix" in printed.out) == (0, True)
