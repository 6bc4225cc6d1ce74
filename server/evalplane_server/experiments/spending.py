"""What an experiment has spent, and how many more runs its budget allows."""

import math
from dataclasses import dataclass

from evalplane_server.db import Row

FIRST_COSTED_RUNS = 4


@dataclass(slots=True)
class Spending:
    run_budget: int | None
    cost_budget: float | None
    claims: int
    cost_usd: float
    costed_claims: int

    @classmethod
    def of(cls, experiment: Row) -> "Spending":
        return cls(
            experiment.run_budget,
            experiment.cost_budget,
            experiment.claims,
            experiment.cost_usd,
            experiment.costed_claims,
        )

    @property
    def likely_cost(self) -> float:
        """A claim that has reported no cost, being aborted or still out, counts at the mean."""
        return self.cost_usd * max(1, self.claims / self.costed_claims) if self.cost_usd else 0

    @property
    def is_blind(self) -> bool:
        """There is a cost budget, and nothing is known yet of what a run costs."""
        return self.cost_budget is not None and not self.costed_claims

    def allowance(self, has_runs_out: bool) -> float:
        """How many runs may be handed out now: only a few at a time, while it is blind."""
        if self.is_blind:
            return min(self.runs_left, 0 if has_runs_out else FIRST_COSTED_RUNS)
        return self.runs_left

    @property
    def runs_left(self) -> float:
        left = math.inf if self.run_budget is None else self.run_budget - self.claims
        if self.cost_budget is not None and self.cost_budget <= 0:
            return 0
        if self.cost_budget is not None and self.cost_usd:
            affordable = self.cost_budget / self.cost_usd * self.costed_claims
            # The nudge keeps a budget that fits exactly from losing its last run to rounding.
            left = min(left, math.floor(min(affordable + 1e-6, 1e18)) - self.claims)
        return max(left, 0)
