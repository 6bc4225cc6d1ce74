"""What becomes of a trial, through a real experiment."""

import json
import math
from dataclasses import replace

import pytest

from evalplane import InfrastructureError
from evalplane.cli.suites.experiment import run_experiment
from evalplane.cli.suites.results import Plan
from evalplane.suites import AgentSession, Effort, RunFunction, Task, check, harness_agent
from evalplane.suites.datasets import import_tasks
from evalplane.testing import RunFailed, call_run
from tests.cli.conftest import plane, use_server  # noqa: F401
from tests.support.chat_server import calls, chat, fails, says  # noqa: F401

# ruff: noqa: F811

HALF = "class App:\n def __init__(self, storage): pass\n def one(self): return 1\n"
WHOLE = HALF + " def two(self): return 2\n"


@check
def has_one(app):
    assert app.call("one") == 1


@check
def has_two(app):
    assert app.call("two") == 2


TASK = Task("numbers", ["Build it."], [has_one, has_two], "required")


def writes(source):
    return calls(("write_file", {"path": "app.py", "content": source}))


def doing(turn):
    """An agent whose every turn is `turn(session)`."""
    return type("Scripted", (AgentSession,), {"send": lambda session, prompt: turn(session)})


def install(session, source=WHOLE):
    (session.setting.workspace / "app.py").write_text(source)


@pytest.fixture
def trials_of(sandbox):
    def run(agent, task=TASK, trials=1, model="small", **options):
        plan = Plan("suite", {}, "agent", {"model": model}, trials, 1)
        function = RunFunction([task], agent, sandbox=sandbox, **options)
        (ran,) = run_experiment(plan, [task], function, subject=None, concurrency=2, run_seconds=60)
        return ran.trials

    return run


def test_score_is_the_fraction_of_checks_that_passed(trials_of, chat):
    chat.script(calls(("no_such_tool", {})), writes(HALF), says("Done."))

    (trial,) = trials_of(harness_agent(), model="gpt-4o-mini")

    assert (trial.score, list(trial.failed_checks)) == (0.5, ["has_two"])
    assert replace(trial.effort, cost_usd=None) == Effort(30, 9, None, 2, 1)
    assert trial.effort.cost_usd > 0


def test_each_trial_starts_in_a_fresh_workspace_that_is_then_removed(trials_of):
    found = {}

    def look(session):
        workspace = session.setting.workspace
        found[workspace] = {str(p.relative_to(workspace)) for p in workspace.rglob("*.*")}
        install(session)

    trials_of(doing(look), replace(TASK, files={"docs/spec.md": "Count."}), trials=2)

    assert list(found.values()) == [{"docs/spec.md"}] * 2
    assert not any(workspace.exists() for workspace in found)


def test_trial_that_ran_no_checks_is_invalid(trials_of):
    (trial,) = trials_of(doing(install), replace(TASK, checks=[]))

    assert (trial.score, trial.error) == (None, "no check ran")


def test_trial_that_failed_after_an_outage_is_invalid(trials_of, chat):
    chat.answer = lambda request: writes(HALF) if len(request.messages) == 2 else fails(401)

    (trial,) = trials_of(harness_agent())

    assert (trial.score, trial.attempts) == (None, 3)
    assert "401" in trial.error


def test_rate_limit_costs_a_trial_nothing(trials_of, chat):
    chat.script(fails(429), writes(WHOLE), says("Done."))

    assert [trial.score for trial in trials_of(harness_agent())] == [1]


def test_trial_that_passed_despite_an_outage_is_scored(trials_of, chat):
    chat.script(writes(WHOLE), fails(503))

    (trial,) = trials_of(harness_agent(), model="gpt-4o-mini")

    assert (trial.score, trial.ending, trial.attempts) == (1, "infrastructure error", 1)
    assert trial.effort == Effort(), "the one call that was priced is not the trial's cost"


@pytest.mark.parametrize(
    ("ending", "steps"),
    [
        ("finished", [says("Here is the code: class App: ...")]),
        ("finished", [calls(("list_files", {})), says("I give up.")]),
        ("agent error", [fails(400, "the context is too long")]),
        ("out of turns", [writes(HALF), calls(("list_files", {}))]),
    ],
    ids=["builds nothing", "gives up", "throws", "runs out of turns"],
)
def test_agent_that_fails_by_itself_scores_0_and_is_not_retried(trials_of, chat, ending, steps):
    chat.script(*steps)

    (trial,) = trials_of(harness_agent(max_steps=2))

    assert (trial.score, trial.ending, trial.attempts) == (0, ending, 1)
    assert len(chat.requests) == len(steps)


def test_agent_that_runs_out_of_time_scores_0_and_is_not_retried(trials_of):
    def dawdle(session):
        install(session, HALF)
        session.setting.signal.wait()
        raise ConnectionError("cut off")

    (trial,) = trials_of(doing(dawdle), timeout=0.05)

    assert (trial.score, trial.ending, trial.attempts) == (0, "out of time", 1)


def test_unusable_telemetry_changes_no_score(trials_of):
    def garble(session):
        install(session)
        session.history.append({"role": "assistant", "content": object()})
        return Effort(input_tokens=-1, output_tokens=5, cost_usd=math.nan)

    (trial,) = trials_of(doing(garble))

    assert (trial.score, trial.effort) == (1, Effort(output_tokens=5))


def test_trials_that_an_outage_kept_from_running_are_invalid(trials_of):
    def be_down(session):
        raise InfrastructureError("the gateway is down")

    trials = trials_of(doing(be_down), trials=30)

    assert [trial.score for trial in trials] == [None] * 30
    assert "the gateway is down" in trials[-1].error


def test_worker_with_other_prompts_than_the_item_grades_nothing(sandbox):
    function = RunFunction([TASK], doing(install), sandbox=sandbox)

    with pytest.raises(RunFailed, match=r"infrastructure: .*suite import"):
        call_run(function, input={"task": TASK.name, "prompts": ["Build another."]})


def test_import_follows_the_suite_and_leaves_other_items(plane):
    def imported(*tasks):
        import_tasks(plane, tasks, dataset="apps", subject="harness:builder")
        return {item.id: item.required for item in plane.list_items("apps")}

    plane.import_items("apps", [{"id": "own", "input": 1}], subject="harness:builder")
    other = replace(TASK, name="other")

    assert imported(TASK, other) == {"own": False, "numbers": True, "other": True}
    assert imported(replace(TASK, tier="frontier")) == {"own": False, "numbers": False}
    assert json.loads(list(plane.list_items("apps"))[-1].input_json)["prompts"] == ["Build it."]
