"""What an experiment has spent, and how many more runs its budget allows."""

import math
from dataclasses import dataclass

from evalplane_server.db import Row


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
    def runs_left(self) -> float:
        left = math.inf if self.run_budget is None else self.run_budget - self.claims
        if self.cost_budget is not None and self.cost_budget <= 0:
            return 0
        if self.cost_budget is not None and self.cost_usd:
            affordable = self.cost_budget / self.cost_usd * self.costed_claims
            # The nudge keeps a budget that fits exactly from losing its last run to rounding.
            left = min(left, math.floor(min(affordable + 1e-6, 1e18)) - self.claims)
        return max(left, 0)
