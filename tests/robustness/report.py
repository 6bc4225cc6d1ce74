"""A pass in figures: what it met, and what it broke."""

import bisect
from collections import Counter

from evalplane.v1.experiments_pb2 import RUN_STATUS_INVALID
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_PROMOTED
from tests.robustness import checker

BREACHES_SHOWN = 5


def faults_in_flight(outcome):
    """By kind, the faults that fell while some worker held a claim."""
    starts = sorted(attempt.assigned_at for attempt in outcome.history.attempts)
    ends = sorted(attempt.ended_at for attempt in outcome.history.attempts)
    return Counter(
        kind for at, kind in outcome.faults if bisect.bisect(starts, at) > bisect.bisect(ends, at)
    )


def lines(outcome):
    injected, in_flight = Counter(kind for _, kind in outcome.faults), faults_in_flight(outcome)
    yield f"{'Fault':<36}{'Injected':>10}{'With runs in flight':>22}"
    for kind in outcome.kinds:
        yield f"{kind:<36}{injected[kind]:>10,}{in_flight[kind]:>22,}"
    yield f"{'all':<36}{injected.total():>10,}{in_flight.total():>22,}\n"
    for name, figure in _figures(outcome).items():
        yield f"{name:<36}{figure:>10,}"
    yield ""
    for name, breaches in outcome.breaches.items():
        yield f"BROKEN: {name.replace('_', ' ')} ({len(breaches):,})"
        yield from (f"  {breach}" for breach in breaches[:BREACHES_SHOWN])
    if not outcome.breaches:
        yield "No promise was broken."


def _figures(outcome):
    attempts, state = outcome.history.attempts, outcome.state
    results, proposals = state.results.values(), state.proposals.values()
    spent, budgets = checker.runs_spent(outcome.history, state), outcome.orders.run_budgets
    return {
        "seconds": round(outcome.seconds),
        "runs": len(results),
        "  by TypeScript workers": sum(r.worker.startswith("typescript") for r in results),
        "  with more than one claim": sum(r.attempt > 1 for r in results),
        "  invalid": sum(r.status == RUN_STATUS_INVALID for r in results),
        "results refused": sum(attempt.refused for attempt in attempts),
        "aborts": sum(attempt.aborted for attempt in attempts),
        "experiments": len(state.experiments),
        "proposals": len(proposals),
        "  promoted": sum(p.state == PROPOSAL_STATE_PROMOTED for p in proposals),
        "  that spent their whole budget": sum(spent[p] == most for p, most in budgets.items()),
    }
