import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cli.reading import read_until
from tests.support.processes import EVALPLANE

AGENTS = Path(__file__).with_name("agents.py")
PROPOSE = "propose harness:sums --changes better.json --title 'Add every time'"
WORKER = f"--worker {AGENTS}:scored"
PROMOTE = "proposal promote harness:sums --changes better.json"


def live(plane):
    return json.loads(plane.get_version("harness:sums").content_json)


def test_promoted_proposal_shows_its_diff_evidence_gates_and_how_to_undo_it(cli, sealed_sums):
    printed = cli(f"{PROPOSE} {WORKER}")

    proposal = sealed_sums.get_proposal(1)
    assert (printed.code, live(sealed_sums)) == (0, {"every": 1})
    assert proposal.evidence.forecast[1:] in printed.err
    assert "@@ every @@\n- 4\n+ 1\n" in printed.out
    assert "sums, 100 holdout items, 1 trial" in printed.out
    assert "α = 0.025, for use 1 of this holdout" in printed.out
    assert re.search(rf"of 200 used, {proposal.evidence.saved_runs} saved", printed.out)
    assert "biased" in printed.out
    assert all(gate.sentence in " ".join(printed.out.split()) for gate in proposal.gates)
    assert printed.out.endswith("  evalplane proposal rollback 1 --reason TEXT\n")
    assert max(map(len, printed.out.split("\n"))) <= 80
    assert cli("proposal show 1").out == printed.out
    assert re.search(r"1 +harness:sums +v2 vs v1 +promoted .* Add every", cli("proposal list").out)


def test_stopped_experiment_is_no_error_and_points_to_its_proposal(cli, sealed_sums):
    cli(f"{PROPOSE} {WORKER}")

    printed = cli("experiment watch 1")

    assert printed.code == 0
    assert "is stopped" in printed.out
    assert "evalplane proposal show 1" in printed.out
    assert "experiment resume" not in printed.out


def test_rejection_exits_3_and_a_person_can_overrule_it_and_roll_back(cli, sealed_sums):
    sealed_sums.create_version("harness:sums", {"every": 1}, live=True)
    Path("worse.json").write_text('{"every": 1000}')

    rejected = cli(f"propose harness:sums --candidate worse.json --title Worse --json {WORKER}")

    assert (rejected.code, json.loads(rejected.out)["state"]) == (3, "rejected")
    assert cli("proposal approve 1 --reason 'A drill' --json").json["state"] == "promoted"
    assert "Proposal 1 is rolled back" in cli("proposal rollback 1 --reason Over").out
    assert cli("proposal watch 1").code == 3
    assert cli("proposal promote harness:sums --candidate worse.json").code == 3
    assert live(sealed_sums) == {"every": 1}


def test_proposal_that_waits_for_a_person_exits_4_and_says_what_they_can_do(cli, sealed_sums):
    sealed_sums.set_policy("harness:sums", 'autonomy = "review"')

    printed = cli(f"{PROPOSE} {WORKER}")

    assert printed.code == 4
    assert "evalplane proposal approve 1" in printed.out
    assert "proposal resume" not in printed.out
    assert cli("proposal reject 1 --reason No --json").json["state"] == "rejected"


def test_printed_approval_holds_only_for_the_proposal_as_it_was_printed(cli, sealed_sums):
    sealed_sums.set_policy("harness:sums", 'autonomy = "review"')

    def approval_in(printed):
        return re.search(r"evalplane (proposal approve .*)", printed.out)[1]

    earlier = approval_in(cli(f"{PROPOSE} {WORKER}"))
    cli("proposal reject 1 --reason No")

    assert "has changed since you read it" in cli(earlier).error
    assert "is promoted" in cli(approval_in(cli("proposal show 1"))).out


def test_held_proposal_is_found_by_its_change_and_promoting_again_is_harmless(cli, sealed_sums):
    assert "nobody has proposed this change" in cli(PROMOTE).error
    held = cli(f"{PROPOSE} --hold {WORKER}")
    assert (held.code, live(sealed_sums)) == (0, {"every": 4})
    assert "evalplane proposal promote 1" in held.out

    assert cli(PROMOTE, "--json").json["state"] == "promoted"
    assert cli(PROMOTE, "--json").json["state"] == "already_live"
    assert cli("proposal promote 1 --json").json["state"] == "promoted"
    assert live(sealed_sums) == {"every": 1}


def test_promote_with_a_worker_gathers_the_fresh_evidence_that_a_moved_base_needs(cli, sealed_sums):
    cli(f"{PROPOSE} --hold {WORKER}")
    sealed_sums.create_version("harness:sums", {"every": 4, "tone": "kind"}, live=True)

    assert cli(f"proposal promote 1 {WORKER}").code == 0
    assert live(sealed_sums) == {"every": 1, "tone": "kind"}


def test_conflict_suggests_nothing_that_the_server_would_refuse(cli, sealed_sums):
    cli(PROPOSE)
    sealed_sums.create_version("harness:sums", {"every": 3}, live=True)

    printed = cli("proposal promote 1")

    assert printed.code == 4
    assert re.findall(r"  evalplane proposal (\w+)", printed.out) == ["withdraw"]


def test_timeout_exits_1_warns_once_writes_the_summary_and_leaves_it_open(cli, sealed_sums):
    printed = cli(f"{PROPOSE} --timeout 200ms --markdown summary.md")

    assert printed.code == 1
    assert printed.err.splitlines()[-1].startswith("error: proposal 1 has no verdict after 200ms")
    assert (printed.out + printed.err).count("no worker has asked") == 1
    assert Path("summary.md").read_text().count("gathering evidence") == 1
    assert cli("proposal show 1 --markdown").out == Path("summary.md").read_text()
    assert cli("proposal withdraw 1 --json").json["state"] == "withdrawn"


def test_dry_run_stores_nothing_and_submitting_does_not_wait(cli, sealed_sums):
    forecast = cli(PROPOSE, "--dry-run", "--json").json["evidence"]["forecast"]

    assert forecast in " ".join(cli(PROPOSE, "--dry-run").out.split())
    assert cli("proposal list --json").json == []
    submitted = cli(PROPOSE)
    assert submitted.code == 0
    assert forecast in submitted.out
    assert "evalplane proposal watch 1" in submitted.err
    assert cli(PROPOSE, "--hold", "--json").json["hold"]


def test_proposal_without_a_dataset_resumes_once_there_is_one(cli, plane):
    plane.create_version("harness:sums", {"every": 4}, live=True)
    Path("better.json").write_text('{"every": 1}')
    waiting = cli(f"{PROPOSE} {WORKER}")
    assert waiting.code == 4
    assert "evalplane proposal resume 1 --worker" in waiting.out

    items = [{"input": n, "expected": n + 1, "split": "holdout"} for n in range(100)]
    plane.import_items("sums", items, subject="harness:sums")

    assert cli(f"proposal resume 1 --json {WORKER}").json["state"] == "promoted"


def test_same_command_goes_on_after_an_outage_paused_it(cli, sealed_sums):
    paused = cli(PROPOSE, "--worker", f"{AGENTS}:provider_down")
    assert paused.code == 4
    assert "evalplane proposal resume 1 --worker" in paused.out
    assert "add --worker" in cli("proposal resume 1").error

    again = cli(f"{PROPOSE} --json {WORKER}")

    assert (again.json["id"], again.json["state"]) == (1, "promoted")
    assert "proposed before, as proposal 1" in again.err


def test_runs_that_the_grader_lost_are_offered_again(cli, sealed_sums):
    lost = cli(PROPOSE, "--worker", f"{AGENTS}:add_one", "--grade", f"{AGENTS}:grade_only_odd")

    assert lost.code == 4
    assert "evalplane proposal resume 1 --worker" in lost.out
    assert cli(f"proposal resume 1 --json {WORKER}").json["state"] == "promoted"


def test_same_command_goes_on_after_ctrl_c(cli, sealed_sums):
    command = [*EVALPLANE, *shlex.split(PROPOSE), "--worker", f"{AGENTS}:on_cue"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        read_until(process.stderr, "Proposal 1", "begun")
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "Finishing the runs in flight")
        process.stdin.close()
        read_until(process.stderr, "evalplane proposal resume 1 --worker")

    assert process.returncode == 130
    assert cli(f"{PROPOSE} --json {WORKER}").json["state"] == "promoted"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--changes list.json", "list.json must hold a JSON object"),
        ("--changes absent.json", "absent.json: No such file"),
        ("--changes better.json --base 9", "no version 9"),
        ("--changes better.json --markdown nowhere/s.md", "cannot write nowhere/s.md"),
        ("--changes better.json --worker nothing:here", 'no module "nothing"'),
    ],
)
def test_mistake_is_named_before_anything_is_proposed(cli, sealed_sums, options, message):
    Path("list.json").write_text("[1]")

    assert message in cli(f"propose harness:sums --title T {options}").error
    assert list(sealed_sums.list_proposals()) == []


@pytest.mark.parametrize(
    "line",
    [
        "propose harness:sums --title T",
        f"{PROPOSE} --candidate better.json",
        f"{PROPOSE} --body B --body-file b.md",
        f"{PROPOSE} --timeout soon",
        "propose harness:sums --title T --changes - --body-file -",
        "proposal promote harness:sums",
        "proposal promote 1 --changes better.json",
    ],
)
def test_options_that_cannot_work_are_usage_errors(cli, line):
    assert cli(line).code == 2
