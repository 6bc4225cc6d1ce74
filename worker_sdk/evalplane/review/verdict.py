"""Whether a candidate helped on the dev items. No I/O."""

from typing import NamedTuple

from evalplane.free_text import quoted
from evalplane.review.rules import Rules
from evalplane.v1.experiments_pb2 import Comparison, Report

_ROUNDING = 1e-9


class Verdict(NamedTuple):
    helped: bool
    sentence: str


def judge(report: Report, trials: int, rules: Rules) -> Verdict:
    measured = {each.score: each for each in report.comparisons if each.HasField("difference")}
    primary = measured.get(rules.primary(measured) or "")
    if primary is None:
        return Verdict(False, "no item has the primary score for both versions")
    figures = [
        _figures(primary),
        *(_figures(measured[n]) for n in rules.guardrails if n in measured),
    ]
    objections = _objections(report, trials, rules, primary, measured)
    return Verdict(not objections, "; ".join([*objections, *figures]))


def _objections(
    report: Report, trials: int, rules: Rules, primary: Comparison, measured: dict[str, Comparison]
) -> list[str]:
    objections = []
    gain = rules.scale.gain(primary.difference)
    scores = (*report.candidate.scores, *report.baseline.scores)
    missing = sum(score.invalid for score in scores if score.name == primary.score)
    if gain <= 0:
        objections.append("the primary score is no better")
    # A missing run can move its item's mean by at most its share of the score's range.
    elif gain * primary.pairs * trials <= missing * rules.scale.width * (1 + _ROUNDING):
        objections.append(f"missing runs ({missing:,}) could explain the gain")
    for name, scale in rules.guardrails.items():
        if name not in measured:
            objections.append(f"the guardrail {quoted(name)} was not measured")
        elif scale.gain(measured[name].difference) < 0:
            objections.append(f"the guardrail {quoted(name)} is worse")
    if report.candidate.failed > report.baseline.failed:
        objections.append(
            f"the agent's errors rose from {report.baseline.failed:,} "
            f"to {report.candidate.failed:,}"
        )
    return objections


def _figures(comparison: Comparison) -> str:
    return (
        f"{quoted(comparison.score)} moved by {comparison.difference:+.4g} over "
        f"{comparison.pairs:,} dev items ({comparison.wins:,} better, {comparison.losses:,} worse)"
    )
