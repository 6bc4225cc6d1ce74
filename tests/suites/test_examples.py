"""The example tasks can be passed, and their checks have teeth."""

import shutil
from pathlib import Path

import pytest

from evalplane.suites.checking import run_checks
from evalplane.suites.tasks import discover

TASKS = {task.name: task for task in discover(Path(__file__).parents[2] / "examples/app_builder")}

# For each flawed app: the check meant for it, what that check sees, and others that also fail.
FLAWS = {
    "counter": ("survives_a_restart", "value() -> 0", []),
    "household_ledger": (
        "splits_are_cent_exact",
        '{"ana": 3333, "ben": 3333, "cy": 3333}',
        ["the_books_balance", "settlement_clears_every_balance"],
    ),
    "pantry": ("mass_never_covers_volume", "-> []", []),
    "appointment_desk": (
        "never_oversells_in_a_rush",
        "assert len(winners) == 5",
        ["a_double_click_books_once"],
    ),
    "flashcards": ("ease_has_a_floor", '"ease": 0.9', []),
    "timesheet": ("entries_may_touch", "overlaps another entry", []),
    "stock_ledger": (
        "duplicates_are_refused_after_a_restart",
        'assert app.refuses("record"',
        ["survives_a_restart_during_writes"],
    ),
    "project_doc": ("keeps_revisions_and_refuses_stale_edits", 'assert app.refuses("write"', []),
}


def failures(task, solution, workspace, sandbox):
    for name, text in task.files.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)
    shutil.copy(solution, workspace / "app.py")
    results = run_checks(task, workspace, sandbox)
    return {result.name: result.evidence for result in results if not result.passed}


def test_there_are_eight_dated_tasks_of_which_three_are_frontier():
    assert TASKS.keys() == FLAWS.keys()
    frontier = {name for name, task in TASKS.items() if task.tier == "frontier"}
    assert frontier == {"timesheet", "stock_ledger", "project_doc"}
    assert all("Today is 2026-03-02" in task.prompts[0] for task in TASKS.values())


@pytest.mark.parametrize("name", TASKS)
def test_correct_apps_pass_every_check(name, workspace, sandbox):
    solutions = TASKS[name].solutions("reference")
    assert len(solutions) == (2 if name == "appointment_desk" else 1)
    for solution in solutions:
        assert failures(TASKS[name], solution, workspace, sandbox) == {}


@pytest.mark.parametrize("name", TASKS)
def test_wrong_app_fails_the_check_meant_for_it(name, workspace, sandbox):
    meant, seen, others = FLAWS[name]
    (solution,) = TASKS[name].solutions("flawed")

    failed = failures(TASKS[name], solution, workspace, sandbox)

    assert failed.keys() == {meant, *others}
    assert seen in failed[meant]


@pytest.mark.parametrize("name", TASKS)
def test_app_that_refuses_everything_passes_no_check(name, workspace, sandbox, tmp_path):
    (stub := tmp_path / "stub.py").write_text("""
class App:
    def __init__(self, storage): pass
    def __getattr__(self, method): raise ValueError("not written yet")
    def journal(self): return []
    def add_card(self, card):
        if vars(self): raise ValueError("in use")
        self.card = card
    def due(self, day): return [self.card]
""")

    failed = failures(TASKS[name], stub, workspace, sandbox)

    assert failed.keys() == {check.name for check in TASKS[name].checks}
