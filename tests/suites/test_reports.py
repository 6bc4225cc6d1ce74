import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from evalplane.cli.suites.results import Plan, Results, TaskTrials, Trial
from evalplane.suites import Effort
from tests.cli.conftest import cli  # noqa: F401

# ruff: noqa: F811

PASS = Trial(1, "finished", seconds=2)
FAIL = Trial(0.5, "finished", failed_checks={"adds_up": "AssertionError"}, seconds=4)
INVALID = Trial(None, error="HTTP 503", seconds=900)
PLAN = Plan("apps", {"desk": "1", "ledger": "2"}, "harness", {"model": "small"}, 1, 1)


def save(file, *, required=(), frontier=(), shard=1, **plan):
    tasks = [
        TaskTrials(name, tier, trials)
        for tier, named in (("required", required), ("frontier", frontier))
        for name, trials in dict(named).items()
    ]
    Path(file).write_text(json.dumps(asdict(Results(replace(PLAN, **plan), [shard], tasks))))


def reported(cli, line):
    return json.loads(cli(f"suite report --json {line}").out)


@pytest.mark.parametrize(
    ("code", "required", "frontier"),
    [
        (0, {"desk": [PASS, INVALID]}, {"pantry": [FAIL], "doc": [INVALID]}),
        (3, {"desk": [PASS, FAIL]}, {}),
        (4, {"desk": [INVALID], "ledger": [PASS]}, {}),
        (3, {"desk": [INVALID], "ledger": [FAIL]}, {}),
    ],
)
def test_only_required_tasks_gate(cli, code, required, frontier):
    save("run.json", required=required, frontier=frontier)

    assert cli("suite report run.json").code == code


def test_invalid_trials_are_out_of_every_rate(cli):
    save("run.json", required={"desk": [PASS] * 8 + [FAIL] * 2 + [INVALID] * 5})

    report = reported(cli, "run.json")

    (desk,) = report["tasks"]
    assert (desk["pass_rate"], desk["mean_score"], desk["invalid"]) == (0.8, 0.9, 5)
    assert desk["interval"] == pytest.approx({"low": 0.49016, "high": 0.94332}, abs=1e-4)
    assert (desk["seconds"]["mean"], desk["failed_checks"]) == (2.4, {"adds_up": 2})
    assert report["tiers"]["required"]["pass_rate"] == 0.8


def test_incomplete_telemetry_leaves_a_trial_in_the_pass_rate(cli):
    measured = replace(PASS, effort=Effort(90, 10, 0.5))
    save("run.json", required={"desk": [measured, replace(FAIL, effort=Effort(7), seconds=None)]})

    (desk,) = reported(cli, "run.json")["tasks"]

    assert desk["pass_rate"] == 0.5
    assert [desk[name]["mean"] for name in ("tokens", "seconds", "cost_usd")] == [100, 2, 0.5]


def test_tier_weighs_each_task_once(cli):
    save("run.json", required={"desk": [PASS] * 9, "ledger": [FAIL] + [INVALID] * 8})

    assert reported(cli, "run.json")["tiers"]["required"]["pass_rate"] == 0.5


@pytest.mark.parametrize(
    ("agent", "moves"), [("harness", {"sure": "required", "shaky": "frontier"}), ("reference", {})]
)
def test_moves_are_suggested_from_enough_trials_of_a_real_agent(cli, agent, moves):
    required = {"shaky": [PASS, FAIL, FAIL], "once": [FAIL], "solid": [PASS] * 3}
    frontier = {"sure": [PASS] * 10, "young": [PASS] * 9, "hard": [PASS] * 10 + [FAIL]}
    save("run.json", required=required, frontier=frontier, agent=agent)

    assert reported(cli, "run.json")["suggested_tiers"] == moves


def test_comparison_pairs_the_tasks_of_both_reports(cli):
    save("old.json", required={"desk": [PASS, PASS], "gone": [FAIL], "ledger": [FAIL]})
    now = {"desk": [PASS, FAIL], "ledger": [FAIL], "new": [PASS]}
    save("new.json", required=now, tasks={"desk": "1", "ledger": "edited"})

    text = " ".join(cli("suite report new.json --compare old.json").out.split())

    assert "desk 1 of 2 2 of 2" in text
    assert "moved -25 points" in text
    assert "over 2 tasks: 0 up, 1 down. No change is shown" in text
    assert "Edited since then: ledger." in text


def test_comparison_with_another_suite_says_that_nothing_is_shared(cli):
    save("old.json", required={"other": [PASS]})
    save("new.json", required={"desk": [PASS]})

    assert (
        "No task has a valid trial in both" in cli("suite report new.json --compare old.json").out
    )


def test_agents_text_stays_text(cli):
    evidence = "\x1b[2J\0 ]]></failure> <img src=x> [a](b) @team \ufffe\ud800"
    save("run.json", required={"a|b": [replace(FAIL, failed_checks={"adds_up": evidence})]})

    printed = cli("suite report run.json --markdown out.md --junit out.xml --out out.json")

    markdown = Path("out.md").read_text()
    assert r"\x1b[2J" in printed.out
    assert r"\<img src=x\> \[a\](b) `@team`" in markdown
    assert len({line.count("|") for line in markdown.splitlines() if line.startswith("|")}) == 1
    assert "]]></failure> <img src=x>" in ElementTree.parse("out.xml").find(".//failure").text
    (task,) = json.loads(Path("out.json").read_text())["tasks"]
    assert task["trials"][0]["failed_checks"] == {"adds_up": evidence}


def test_junit_fails_only_for_required_tasks(cli):
    outcomes = {"good": [PASS], "bad": [FAIL], "lost": [INVALID]}
    save("run.json", required=outcomes, frontier={f"new_{k}": v for k, v in outcomes.items()})

    cli("suite report run.json --junit out.xml")

    counts = [
        [suite.get(name) for name in ("tests", "failures", "errors", "skipped")]
        for suite in ElementTree.parse("out.xml").getroot()
    ]
    assert counts == [["3", "1", "1", "0"], ["3", "0", "0", "2"]]


@pytest.mark.parametrize(
    ("files", "second", "complaint"),
    [
        ("1.json", {}, "no report is given for shard 2/2"),
        ("1.json 2.json 1.json", {}, "shard 1 is given twice"),
        ("1.json 2.json", {"suite": "games"}, "differ in their suite"),
        ("1.json 2.json", {"tasks": {"desk": "1", "ledger": "edited"}}, "differ in their tasks"),
        ("1.json 2.json", {"content": {"model": "large"}}, "differ in their content"),
    ],
)
def test_pooling_takes_each_shard_of_one_run_once(cli, files, second, complaint):
    save("1.json", required={"desk": [PASS]}, shard_count=2)
    save("2.json", required={"ledger": [FAIL]}, shard=2, shard_count=2, **second)

    assert complaint in cli(f"suite report {files}").error


@pytest.mark.parametrize(
    "outputs",
    [
        "--out ./run.json",
        "--junit link.json",
        "--compare old.json --markdown old.json",
        "--out new --junit new",
    ],
)
def test_report_never_writes_over_its_input(cli, outputs):
    save("run.json", required={"desk": [PASS]})
    save("old.json", required={"desk": [FAIL]})
    os.link("run.json", "link.json")
    before = {path: path.read_text() for path in Path().glob("*.json")}

    assert "name a new file" in cli(f"suite report run.json {outputs}").error
    assert {path: path.read_text() for path in before} == before


def test_other_json_is_refused_by_name(cli):
    Path("other.json").write_text('{"tasks": []}')

    assert "other.json is not a suite's JSON report" in cli("suite report other.json").error
