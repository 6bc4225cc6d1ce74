"""Seeded, synthetic proposals through the server's own gates.

An item's chance of passing is drawn from Beta(2, 2). A better candidate passes a share of the runs
that it would have failed.
"""

import numpy as np

from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.experiments_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_INVALID
from evalplane_server import stats
from evalplane_server.experiments.plan import BASELINE, CANDIDATE, Layout
from evalplane_server.experiments.results import Results
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import designs, verdicts
from evalplane_server.proposals.gates import Look
from evalplane_server.proposals.schedule import Schedule

SIZES = (30, 200, 1000)
HARD_BELOW = 0.25
POLICY = Policy()
ALPHA = stats.worn_alpha(POLICY.experiment.alpha, j=1, trial_follows=False)

SCENARIOS = {
    "equal versions": {},
    "crashes on hard items, and a retry passes": {"flaw": "crashes"},
    "takes its worker down on hard items": {"flaw": "invalid"},
    "its failures finish last": {"flaw": "slow"},
    **{f"a gain of {points} points": {"gain": points / 100} for points in (5, 10, 15)},
}


class Prefix(Results):
    """Results with one score, given as arrays."""

    def __init__(self, size, scores, status, agent_failed):
        super().__init__(Layout(2, scores.shape[2]), range(size))
        self.status, self.agent_failed = status[:size], agent_failed[:size]
        self._values = np.where(self.status == RUN_STATUS_COMPLETED, scores[:size], np.nan)

    def score_names(self):
        return ["correct"]

    def values(self, score):
        return self._values


def propose(random, items, gain=0.0, flaw=None):
    """Return whether the proposal was promoted, and the share of the runs that it took."""
    trials = designs.TRIALS_FOR_FEW_ITEMS if items < designs.FEW_ITEMS else 1
    chance = random.beta(2, 2, (items, 1, 1)).repeat(2, axis=1)
    chance[:, CANDIDATE] += 2 * gain * (1 - chance[:, BASELINE])
    scores = (random.random((items, 2, trials)) < chance).astype(float)
    status = np.full(scores.shape, RUN_STATUS_COMPLETED)

    # Each flaw falls on runs that would have scored 0, so the candidate stays exactly as good.
    failing = scores == 0
    failing[:, BASELINE] = False
    on_hard_items = failing & (chance < HARD_BELOW)
    agent_failed = on_hard_items & (flaw == "crashes")
    scores[agent_failed] = 1
    if flaw == "invalid":
        status[on_hard_items] = RUN_STATUS_INVALID

    schedule = Schedule(items, ALPHA)

    def judge(size, status):
        look = Look(Prefix(size, scores, status, agent_failed), schedule)
        verdict = verdicts.at_look(look, POLICY, pb.AIM_SCORE)
        return all(
            gate.outcome == pb.GATE_OUTCOME_PASSED for gate in verdict.gates
        ), verdict.goes_on

    for size in schedule.sizes:
        # The server would wait for the slow runs. Here the gates are also asked before they are in.
        if flaw == "slow" and judge(size, np.where(failing, 0, status))[0]:
            return True, size / items
        passes, goes_on = judge(size, status)
        if not goes_on:
            return passes, size / items
    raise AssertionError("the last look must end the experiment")


def simulate(items, proposals, seed=0, **scenario):
    """The share promoted, and the mean share of the runs used."""
    random = np.random.default_rng([seed, items])
    return np.mean([propose(random, items, **scenario) for _ in range(proposals)], axis=0)


def measure(proposals):
    print(f"\nPromoted (runs used), over {proposals:,} proposals each, at α = {ALPHA}\n")
    print(f"| Candidate | {' | '.join(f'{size:,} items' for size in SIZES)} |\n{'|---' * 4}|")
    for seed, (name, scenario) in enumerate(SCENARIOS.items()):
        cells = (simulate(size, proposals, seed, **scenario) for size in SIZES)
        print(
            f"| {name} | {' | '.join(f'{won:.1%} ({used:.0%})' for won, used in cells)} |",
            flush=True,
        )
