"""Turns results into a report. Pure."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalplane import limits
from evalplane.free_text import quoted
from evalplane.v1 import experiments_pb2 as pb
from evalplane_server import stats
from evalplane_server.experiments.results import Results
from evalplane_server.fields import counted
from evalplane_server.policies.policy import Policy

_FINDINGS = {stats.Finding.BETTER: pb.FINDING_BETTER, stats.Finding.WORSE: pb.FINDING_WORSE}


def report(results: Results, versions: list[int], policy: Policy, fewest_items: int) -> pb.Report:
    """Leave out each figure, and each score's name, that rests on fewer than `fewest_items`."""
    arms = [_arm(results, arm, version, fewest_items) for arm, version in enumerate(versions)]
    built = pb.Report(code_revisions=sorted(filter(None, results.code_revisions)))
    names = results.score_names()
    for name in sorted(names[: limits.SCORES_PER_RUN]):
        values = results.values(name)
        if items_with(~np.isnan(values)) < fewest_items:
            continue
        trials, scale = results.as_arms(values), policy.scale_of(name, names)
        assessment = stats.assess(trials[0], trials[1] if trials[1:] else None, scale)
        summaries = (assessment.candidate, assessment.baseline)
        for arm, arm_trials, summary in zip(arms, trials, summaries, strict=False):
            assert summary is not None
            arm.scores.append(_score(name, summary, arm_trials, fewest_items))
        if assessment.comparison and assessment.comparison.pairs >= fewest_items:
            built.comparisons.append(_comparison(name, assessment.comparison, *versions))
    built.candidate.CopyFrom(arms[0])
    if arms[1:]:
        built.baseline.CopyFrom(arms[1])
    built.notes.extend(_notes(results, arms))
    if len(names) > limits.SCORES_PER_RUN and not fewest_items:
        built.notes.append(
            f"of {len(names):,} score names, the {limits.SCORES_PER_RUN} most used are shown"
        )
    return built


def items_with(runs: NDArray[np.bool_]) -> int:
    return int(runs.any(axis=tuple(range(1, runs.ndim))).sum())


def _arm(results: Results, arm: int, version: int, fewest_items: int) -> pb.ArmReport:
    def measure(values: NDArray[np.float64]) -> pb.Measure | None:
        found = stats.measure(values[:, arm].ravel())
        enough = items_with(~np.isnan(values[:, arm])) >= fewest_items
        return pb.Measure(**asdict(found)) if found and enough else None

    status, agent_failed = results.status[:, arm], results.agent_failed[:, arm]
    return pb.ArmReport(
        version=version,
        runs=int((status != 0).sum()),
        failed=int(agent_failed.sum()),
        recovered=int((agent_failed & (status == pb.RUN_STATUS_COMPLETED)).sum()),
        invalid=int((status == pb.RUN_STATUS_INVALID).sum()),
        tokens=measure(results.tokens),
        seconds=measure(results.seconds),
        cost_usd=measure(results.cost_usd),
    )


def _score(
    name: str, summary: stats.Summary, trials: stats.Trials, fewest_items: int
) -> pb.ScoreSummary:
    score = pb.ScoreSummary(name=name, items=summary.items, invalid=summary.invalid)
    if summary.items >= fewest_items:
        valid = stats.count_per_item(~np.isnan(trials.values) | trials.agent_failed)
        recovered = items_with(trials.agent_failed & trials.scored)
        score.MergeFrom(
            pb.ScoreSummary(
                mean=summary.mean,
                interval=_interval(summary.interval),
                pass_k=[
                    chance
                    for k, chance in enumerate(summary.pass_k, 1)
                    if (valid >= k).sum() >= fewest_items
                ],
                mean_after_retries=summary.mean_after_retries
                if recovered >= fewest_items
                else None,
                out_of_bounds=summary.out_of_bounds,
            )
        )
    return score


def _interval(interval: Any) -> pb.Interval | None:
    return None if interval is None else pb.Interval(low=interval.low, high=interval.high)


def _comparison(name: str, found: stats.Comparison, candidate: int, baseline: int) -> pb.Comparison:
    return pb.Comparison(
        score=name,
        pairs=found.pairs,
        missing_pairs=found.missing_pairs,
        difference=found.difference,
        interval=_interval(found.interval),
        wins=found.wins,
        losses=found.losses,
        ties=found.ties,
        finding=_FINDINGS.get(found.finding, pb.FINDING_UNCLEAR),
        conclusion=_conclusion(quoted(name), found, candidate, baseline),
    )


def _conclusion(score: str, found: stats.Comparison, candidate: int, baseline: int) -> str:
    pairs = counted(found.pairs, "item")
    match found.finding:
        case stats.Finding.BETTER | stats.Finding.WORSE:
            return (
                f"version {candidate} is {found.finding.name.lower()} than version {baseline} "
                f"on {score}, at 95% confidence over {pairs}"
            )
        case stats.Finding.UNCLEAR_MISSING:
            return (
                f"version {candidate} leads version {baseline} on {score}, "
                "but the invalid and unscored runs could overturn that"
            )
    if not found.pairs:
        return f"no item has {score} for both versions"
    return f"{pairs} cannot tell version {candidate} from version {baseline} on {score}"


def _notes(results: Results, arms: list[pb.ArmReport]) -> list[str]:
    notes = []
    if len(revisions := results.code_revisions) > 1:
        shares = ", ".join(
            f"{revision or 'unnamed'} ({counted(runs, 'run')})"
            for revision, runs in revisions.most_common(5)
        )
        notes.append(f"the runs came from {len(revisions)} code revisions, mixed: {shares}")
    for name in sorted({score.name for arm in arms for score in arm.scores if score.out_of_bounds}):
        notes.append(
            f"{quoted(name)} leaves its bounds, so it has a t interval, "
            "and a failed run counts as its worst bound, or any worse value seen; "
            "a policy can declare its bounds and whether lower is better"
        )
    return notes
