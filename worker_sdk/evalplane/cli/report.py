"""An experiment's report, as people read it."""

import math
from decimal import Decimal

from evalplane.cli.tables import Figure, Row, counted, print_table
from evalplane.cli.terminal import say, say_wrapped
from evalplane.client.words import word_for
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import Split
from evalplane.v1.proposals_pb2 import Look

_FIRST_PASS_KS = 4
_UNMEASURED = Figure("-")
# Each with its heading, its field, and the least amount that is worth digits.
_MEASURES = (
    ("tokens", "tokens", "0.1"),
    ("seconds", "seconds", "0.001"),
    ("cost, $", "cost_usd", "0.000001"),
)
_AMOUNTS = ("mean", "median", "p90", "total")

Arms = dict[str, pb.ArmReport]


def state_word(experiment: pb.Experiment) -> str:
    return word_for(pb.ExperimentState.DESCRIPTOR, experiment.state)


def versions_compared(experiment: pb.Experiment) -> str:
    baseline = f" vs v{experiment.baseline}" if experiment.HasField("baseline") else ""
    return f"v{experiment.candidate}{baseline}"


def _plan(experiment: pb.Experiment) -> str:
    split = word_for(Split.DESCRIPTOR, experiment.split)
    return (
        f"{experiment.subject} {versions_compared(experiment)} on {experiment.dataset} "
        f"({counted(experiment.items, f'{split} item')}, {counted(experiment.trials, 'trial')})"
    )


def print_report(experiment: pb.Experiment, report: pb.Report) -> None:
    say_wrapped(_plan(experiment))
    say(
        f"Experiment {experiment.id} is {state_word(experiment)}: "
        f"{experiment.finished_runs:,} of {counted(experiment.planned_runs, 'run')} finished."
    )
    if experiment.HasField("regraded_experiment_id"):
        say(f"It scores the outputs of experiment {experiment.regraded_experiment_id} anew.")
    if experiment.state_reason:
        say_wrapped(sentence(experiment.state_reason))
    arms = {
        f"{name} v{arm.version}": arm
        for name, arm in (("baseline", report.baseline), ("candidate", report.candidate))
        if arm.version
    }
    scores = dict.fromkeys(score.name for arm in arms.values() for score in arm.scores)
    comparisons = {comparison.score: comparison for comparison in report.comparisons}
    for name in scores:
        say()
        _print_score(name, arms, experiment.trials)
        if name in comparisons:
            _print_comparison(comparisons[name])
    if not scores and experiment.finished_runs and arms:
        say()
        _print_unscored(arms)
    _print_measures(arms)
    if notes := [note for note in (report.withheld, *report.notes, *experiment.warnings) if note]:
        say()
        for note in notes:
            say_wrapped(sentence(note))


def _print_score(name: str, arms: Arms, trials: int) -> None:
    summaries = {
        label: next((score for score in arm.scores if score.name == name), pb.ScoreSummary())
        for label, arm in arms.items()
    }
    countable = trials == 1 and all(map(_is_pass_or_fail, summaries.values()))
    say(name)
    print_table(
        [
            {
                "": label,
                **({"passed": _passed(score)} if countable else {"items": score.items}),
                "mean": Figure(figure(score.mean)) if score.HasField("mean") else _UNMEASURED,
                "95% interval": interval(score),
                "failed": arms[label].failed,
                "invalid": score.invalid if score.name else arms[label].runs,
            }
            for label, score in summaries.items()
        ]
    )
    most_tries = max(len(score.pass_k) for score in summaries.values())
    if most_tries > 1 and any(any(score.pass_k) for score in summaries.values()):
        tries = sorted({*range(1, min(most_tries, _FIRST_PASS_KS) + 1), most_tries})
        print_table([_pass_k_row(label, score, tries) for label, score in summaries.items()])
    if retried := [
        f"{label} {figure(score.mean_after_retries)}"
        for label, score in summaries.items()
        if score.HasField("mean_after_retries")
    ]:
        say(f"mean after retries: {', '.join(retried)}")


def _print_unscored(arms: Arms) -> None:
    print_table(
        [
            {"": label, "runs": arm.runs, "failed": arm.failed, "invalid": arm.invalid}
            for label, arm in arms.items()
        ]
    )
    if any(arm.runs > arm.failed + arm.invalid for arm in arms.values()):
        say("No run has a score: return Result(output, scores=...), or add --grade.")


def _is_pass_or_fail(score: pb.ScoreSummary) -> bool:
    """The share of top scores equals the mean only when every other score is 0."""
    return not score.items or (bool(score.pass_k) and math.isclose(score.pass_k[0], score.mean))


def _passed(score: pb.ScoreSummary) -> Figure:
    return Figure(f"{round(score.mean * score.items):,} of {score.items:,}")


def _pass_k_row(label: str, score: pb.ScoreSummary, tries: list[int]) -> Row:
    chances = {k: Figure(f"{chance:.3f}") for k, chance in enumerate(score.pass_k, 1)}
    return {"": label} | {f"pass^{k}": chances.get(k, _UNMEASURED) for k in tries}


def _print_comparison(comparison: pb.Comparison) -> None:
    if comparison.HasField("difference"):
        counts = [
            counted(comparison.wins, "win"),
            counted(comparison.losses, "loss", "losses"),
            counted(comparison.ties, "tie"),
        ]
        if comparison.missing_pairs:
            counts.append(f"{comparison.missing_pairs:,} missing")
        bounds = f" {interval(comparison)}" if comparison.HasField("interval") else ""
        say(f"difference {figure(comparison.difference, sign='+')}{bounds}: {', '.join(counts)}")
    if comparison.conclusion:
        say_wrapped(sentence(comparison.conclusion))


def _print_measures(arms: Arms) -> None:
    rows: list[Row] = [
        {
            "per run": title,
            "arm": label,
            **{name: amount(getattr(measure, name), finest) for name in _AMOUNTS},
            "runs": measure.measured,
        }
        for title, field, finest in _MEASURES
        for label, arm in arms.items()
        if (measure := getattr(arm, field)).measured
    ]
    if rows:
        say()
        print_table(rows)


def interval(estimate: pb.ScoreSummary | pb.Comparison | Look) -> str:
    if not estimate.HasField("interval"):
        return _UNMEASURED
    return f"[{figure(estimate.interval.low)}, {figure(estimate.interval.high)}]"


def figure(value: float, sign: str = "") -> str:
    return format(value, sign + ("z.4f" if abs(value) < 1e6 else ".4e"))


def amount(value: float, finest: str) -> Figure:
    """At least three significant digits, and never 0 for an amount that is only small."""
    if 0 < value < float(finest):
        return Figure(f"<{finest}")
    return Figure(f"{value:,.0f}" if value >= 100 else f"{Decimal(f'{value:.3g}'):f}")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "`")) else ".")
