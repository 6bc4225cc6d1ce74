"""A suite's figures, from the server's statistics. An invalid trial is in none of the rates."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from evalplane.cli import exit_codes
from evalplane.cli.suites.results import Results, TaskTrials, Trial
from evalplane.embedding import stats
from evalplane.suites.tasks import Tier

# Ten of ten puts the interval's lower end above 70%.
TRIALS_TO_REQUIRE = 10
TRIALS_TO_RELEASE = 3


@dataclass(frozen=True)
class TaskFigures:
    name: str
    tier: Tier
    valid: int
    invalid: int
    passed: int
    pass_rate: float | None
    interval: stats.Interval | None
    mean_score: float | None
    failed_checks: dict[str, int]
    tokens: stats.Measure | None
    seconds: stats.Measure | None
    cost_usd: stats.Measure | None

    @property
    def fell_short(self) -> bool:
        return self.passed < self.valid

    @property
    def suggested_tier(self) -> Tier | None:
        if self.tier == "frontier":
            return "required" if self.passed == self.valid >= TRIALS_TO_REQUIRE else None
        return "frontier" if self.fell_short and self.valid >= TRIALS_TO_RELEASE else None


@dataclass(frozen=True)
class Change:
    """In the pass rate since an earlier report, over the tasks with valid trials in both."""

    earlier: dict[str, TaskFigures]
    comparison: stats.Comparison
    edited: list[str]


@dataclass(frozen=True)
class Report:
    results: Results
    tasks: list[TaskFigures]
    tiers: dict[Tier, stats.Summary]  # of the pass rate, with the task as the unit
    change: Change | None

    @property
    def failing(self) -> list[str]:
        return [task.name for task in self.of("required") if task.fell_short]

    @property
    def unmeasured(self) -> list[str]:
        return [task.name for task in self.of("required") if not task.valid]

    @property
    def exit_code(self) -> int:
        if self.failing:
            return exit_codes.REJECTED
        return exit_codes.WAITS_FOR_A_PERSON if self.unmeasured else exit_codes.DONE

    def of(self, tier: Tier) -> list[TaskFigures]:
        return [task for task in self.tasks if task.tier == tier]


def report_on(results: Results, earlier: Results | None = None) -> Report:
    tiers = {
        tier: stats.summarize(_passes(tasks), stats.Scale())
        for tier in get_args(Tier)
        if (tasks := [task for task in results.tasks if task.tier == tier])
    }
    change = _change(results, earlier) if earlier else None
    return Report(results, [_figures(task) for task in results.tasks], tiers, change)


def _figures(task: TaskTrials) -> TaskFigures:
    valid = [trial for trial in task.trials if trial.score is not None]
    passes = [float(trial.score == 1) for trial in valid]
    score = _measure(trial.score for trial in valid)
    return TaskFigures(
        name=task.name,
        tier=task.tier,
        valid=len(valid),
        invalid=len(task.trials) - len(valid),
        passed=int(sum(passes)),
        pass_rate=sum(passes) / len(valid) if valid else None,
        interval=stats.bounded_interval(passes, 0, 1) if valid else None,
        mean_score=score.mean if score else None,
        failed_checks=dict(Counter(name for trial in valid for name in trial.failed_checks)),
        tokens=_measure(map(_tokens, valid)),
        seconds=_measure(trial.seconds for trial in valid),
        cost_usd=_measure(trial.effort.cost_usd for trial in valid),
    )


def _tokens(trial: Trial) -> int | None:
    read, written = trial.effort.input_tokens, trial.effort.output_tokens
    return None if read is None or written is None else read + written


def _measure(values: Iterable[float | None]) -> stats.Measure | None:
    return stats.measure([value for value in values if value is not None])


def _passes(tasks: Sequence[TaskTrials]) -> stats.Trials:
    import numpy as np  # of the server extra, like the statistics

    values = np.full((len(tasks), max((len(task.trials) for task in tasks), default=1)), math.nan)
    finished = np.zeros(values.shape, dtype=bool)
    for row, task in enumerate(tasks):
        for column, trial in enumerate(task.trials):
            finished[row, column] = True
            if trial.score is not None:
                values[row, column] = trial.score == 1
    return stats.Trials(values, np.zeros_like(finished), finished)


def _change(results: Results, earlier: Results) -> Change:
    before = {task.name: task for task in earlier.tasks}
    shared = [task for task in results.tasks if task.name in before]
    counterparts = [before[task.name] for task in shared]
    gains = stats.gains(_passes(shared), _passes(counterparts), stats.Scale())
    return Change(
        earlier={task.name: _figures(task) for task in counterparts},
        comparison=stats.compare(gains, stats.Scale(), out_of_bounds=False),
        edited=[
            task.name
            for task in shared
            if results.plan.tasks.get(task.name) != earlier.plan.tasks.get(task.name)
        ],
    )
