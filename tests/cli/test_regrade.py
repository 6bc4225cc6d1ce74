from pathlib import Path

AGENTS = Path(__file__).with_name("agents.py")
RUN = "experiment run harness:sums --dataset sums --candidate 2 --baseline 1"


def test_regrade_scores_stored_outputs_without_the_agent(cli, sums):
    cli(RUN, "--worker", f"{AGENTS}:add_one")

    printed = cli("experiment regrade 1 --grade", f"{AGENTS}:grade")

    assert printed.code == 0
    assert "thinking" not in printed.err
    assert "It scores the outputs of experiment 1 anew." in printed.out
    assert "0 wins, 6 losses, 6 ties" in printed.out


def test_regrade_whose_grader_threw_says_how_to_finish(cli, sums):
    cli(RUN, "--worker", f"{AGENTS}:add_one")
    cli("experiment regrade 1 --grade", f"{AGENTS}:grade_only_odd")

    assert "evalplane experiment resume 2 --grade MODULE:FUNCTION" in cli("experiment show 2").out
    assert cli("experiment resume 2 --worker", f"{AGENTS}:add_one").code == 2
    report = cli("experiment resume 2 --json --grade", f"{AGENTS}:grade").json["report"]
    assert report["comparisons"][0]["pairs"] == 12


def test_regrade_that_cannot_detach_names_the_option_in_the_way(cli, sums):
    assert "no --grade" in cli("experiment regrade 1 --detach --grade", f"{AGENTS}:grade").err


def test_regrade_needs_a_scorer(cli, sums):
    assert cli("experiment regrade 1").code == 2
