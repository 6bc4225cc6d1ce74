"""Puts the gates' readings together: go on, or stop and why. No I/O."""

from dataclasses import dataclass

import numpy as np

from evalplane.free_text import quoted
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.experiments.figures import items_with
from evalplane_server.experiments.results import Results
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import gates
from evalplane_server.proposals.gates import Look, Reading

IMPROVEMENT = "improvement"


@dataclass(frozen=True)
class Verdict:
    gates: list[pb.Gate]
    goes_on: bool = False
    score: str | None = None
    figures: pb.Look | None = None


def margin_for(policy: Policy, aim: int) -> float:
    return 0 if aim == pb.AIM_SCORE else policy.experiment.margin_or_default


def at_look(look: Look, policy: Policy, aim: int) -> Verdict:
    results = look.results
    names = policy.primary_candidates(results.score_names())
    if len(names) != 1 or not (policy.experiment.score or _items_scored(results, names[0])):
        return without_primary(results, policy, look.fewest_items)
    primary = gates.score(
        IMPROVEMENT, look, names[0], policy.experiment.scale, margin_for(policy, aim)
    )
    readings = [primary, gates.errors(look, policy.errors.margin)]
    for name, rules in policy.guardrails.items():
        margin = rules.margin_or_default
        readings.append(gates.score(f"guardrail {name}", look, name, rules.scale, margin))
    for name, per_run, unit, ratio, its_aim in (
        ("cost", results.cost_usd, "USD", policy.cost.ratio, pb.AIM_COST),
        ("latency", results.seconds, "s", policy.latency.ratio, pb.AIM_SPEED),
    ):
        limits = [ratio, 1 - policy.experiment.saving if aim == its_aim else None]
        if any(limits):
            readings.append(gates.ratio(name, look, per_run, unit, min(filter(None, limits))))
    if policy.budget.cost is not None and np.isnan(results.cost_usd).all():
        readings.append(Reading("budget", "the runs report no cost, so its budget cannot be kept"))

    unmet = [reading for reading in readings if not reading.passes]
    goes_on = bool(unmet) and all(reading.may_pass_later for reading in unmet)
    # A name that few holdout items carry is neither shown nor settled on.
    score = names[0] if primary.figures else None
    return Verdict([_gate(r, goes_on) for r in readings], goes_on, score, primary.figures)


def on_required_items(results: Results, policy: Policy, fewest_items: int) -> Verdict:
    names = policy.primary_candidates(results.score_names())
    if len(names) > 1:
        return without_primary(results, policy, fewest_items)
    scale, sealed = policy.experiment.scale, fewest_items > 0
    reading = gates.required_items(results, "".join(names), scale, sealed)
    return Verdict([_gate(reading, goes_on=False)], goes_on=reading.passes)


def without_primary(results: Results, policy: Policy, fewest_items: int) -> Verdict:
    """For runs that report no score, or several of which the policy names none."""
    names = policy.primary_candidates(results.score_names())
    shown = [n for n in names[:10] if _items_scored(results, n) >= fewest_items]
    sentence = "no run has a score"
    if len(names) > 1:
        listed = f" ({', '.join(map(quoted, shown))})" if shown else ""
        sentence = (
            f"the runs report several scores{listed}; set experiment.score in the policy, "
            "then withdraw this proposal and submit it again"
        )
    return Verdict([_gate(Reading(IMPROVEMENT, sentence), goes_on=False)])


def _items_scored(results: Results, name: str) -> int:
    return items_with(~np.isnan(results.values(name)))


def _gate(reading: Reading, goes_on: bool) -> pb.Gate:
    if reading.passes:
        outcome = pb.GATE_OUTCOME_PASSED
    elif reading.shows_harm and not goes_on:
        outcome = pb.GATE_OUTCOME_REJECTED
    else:
        outcome = pb.GATE_OUTCOME_UNDECIDED if reading.may_pass_later else pb.GATE_OUTCOME_WAITS
    return pb.Gate(name=reading.name, outcome=outcome, sentence=reading.sentence)
