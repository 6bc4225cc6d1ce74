"""What every form of a suite's report says."""

from collections import Counter
from collections.abc import Iterator

from evalplane.cli.report import amount
from evalplane.cli.suites.figures import Change, Report, TaskFigures
from evalplane.cli.suites.results import Plan, TaskTrials, Trial
from evalplane.cli.tables import Figure, Row, counted
from evalplane.embedding import stats
from evalplane.suites.agents import KNOWN_CODE
from evalplane.suites.conversation import Ending
from evalplane.suites.tasks import Tier

_UNMEASURED = Figure("-")
_EVIDENCE_CHARACTERS = 300
_FINDINGS = {"BETTER": "That is better", "WORSE": "That is worse"}


def title(report: Report) -> str:
    plan, shards = report.results.plan, report.results.shards
    model = plan.content.get("model") if isinstance(plan.content, dict) else None
    agent = f"{plan.agent} ({model})" if model else plan.agent
    part = f", shard {shards[0]}/{plan.shard_count}" if len(shards) < plan.shard_count else ""
    size = f"{counted(len(report.tasks), 'task')}, {counted(plan.trials, 'trial')} each"
    return f"Suite {plan.suite}, agent {agent}: {size}{part}"


def caveat(plan: Plan) -> str:
    if plan.agent not in KNOWN_CODE:
        return ""
    return f"The {plan.agent} agent installs known code and measures no model."


def tier_heading(report: Report, tier: Tier) -> str:
    summary = report.tiers[tier]
    name = "Required" if tier == "required" else "Frontier, which never gates"
    if summary.mean is None:
        return f"{name}: no valid trial"
    rate = f"{summary.mean:.0%} {_interval(summary.interval)}"
    return f"{name}: pass rate {rate} over {counted(summary.items, 'task')}"


def rows(report: Report, tier: Tier) -> list[Row]:
    """A measure that no task has is left out."""
    tasks = report.of(tier)
    earlier = report.change.earlier if report.change else {}
    measures = [
        ("tokens", "tokens", "1"),
        ("seconds", "seconds", "0.1"),
        ("$", "cost_usd", "0.0001"),
    ]
    return [
        {
            "task": task.name,
            "passed": _passed(task),
            **({"earlier": _passed(earlier.get(task.name))} if earlier else {}),
            "95% interval": _interval(task.interval),
            "score": _UNMEASURED if task.mean_score is None else Figure(f"{task.mean_score:.2f}"),
            "invalid": task.invalid,
            **{
                heading: amount(measure.mean, finest)
                if (measure := getattr(task, name))
                else _UNMEASURED
                for heading, name, finest in measures
                if any(getattr(each, name) for each in tasks)
            },
        }
        for task in tasks
    ]


def _passed(task: TaskFigures | None) -> Figure:
    return Figure(f"{task.passed} of {task.valid}") if task and task.valid else _UNMEASURED


def _interval(interval: stats.Interval | None) -> Figure:
    return Figure(f"[{interval.low:.0%}, {interval.high:.0%}]") if interval else _UNMEASURED


def problems(task: TaskTrials) -> list[str]:
    """Each thing that went wrong, with how often, and the evidence of its first time."""
    counts: Counter[str] = Counter()
    evidence: dict[str, str] = {}
    for trial in task.trials:
        for what, why in _problems_of(trial):
            counts[what] += 1
            evidence.setdefault(what, why.partition("\n")[0])
    lines = []
    for what, why in evidence.items():
        shown = why if len(why) <= _EVIDENCE_CHARACTERS else why[:_EVIDENCE_CHARACTERS] + "…"
        often = f"{what} in {counts[what]} of {counted(len(task.trials), 'trial')}"
        lines.append(f"{often}: {shown}" if shown else often)
    return lines


def _problems_of(trial: Trial) -> Iterator[tuple[str, str]]:
    if trial.score is None:
        yield "invalid", trial.error
        return
    if trial.ending != Ending.FINISHED:
        yield trial.ending, trial.error
    for name, evidence in trial.failed_checks.items():
        yield f"{name} failed", evidence


def notes(report: Report) -> list[str]:
    return [*_change(report.change), *map(_suggestion, suggested_moves(report))]


def suggested_moves(report: Report) -> list[TaskFigures]:
    """Known code says nothing about what an agent can be held to."""
    is_measured = not caveat(report.results.plan)
    return [task for task in report.tasks if is_measured and task.suggested_tier]


def _suggestion(task: TaskFigures) -> str:
    unless = ", unless this is a regression" if task.tier == "required" else ""
    return f"{task.name} passed {_passed(task)}: move it to {task.suggested_tier}{unless}."


def _change(change: Change | None) -> Iterator[str]:
    if change is None:
        return
    compared = change.comparison
    if compared.difference is None or compared.interval is None:
        yield "No task has a valid trial in both this report and the earlier one."
        return
    low, high = compared.interval.low, compared.interval.high
    yield (
        f"Since the earlier report the pass rate moved {100 * compared.difference:+z.0f} points "
        f"[{100 * low:+z.0f}, {100 * high:+z.0f}] over {counted(compared.pairs, 'task')}: "
        f"{compared.wins} up, {compared.losses} down. "
        f"{_FINDINGS.get(compared.finding.name, 'No change is shown')}, at 95% confidence."
    )
    if change.edited:
        yield f"Edited since then: {', '.join(change.edited)}."


def verdict(report: Report) -> str:
    if report.failing:
        return f"Failed: a valid trial scored below 1 on {', '.join(report.failing)}."
    if report.unmeasured:
        return f"Undecided: there is no valid trial of {', '.join(report.unmeasured)}."
    if not report.of("required"):
        return "No required task was run, so nothing gates."
    return "Passed: every valid trial of a required task scored 1."
