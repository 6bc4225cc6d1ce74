"""The most that one review may spend, and what it has spent."""

from dataclasses import dataclass, fields

from evalplane.errors import InvalidInput, LimitExceeded


class OverBudget(LimitExceeded):
    pass


@dataclass(frozen=True)
class Budget:
    rounds: int = 3
    model_calls: int = 6
    runs: int = 1_000
    cost_usd: float = 5.0

    def __post_init__(self) -> None:
        for bound in fields(self):
            if not getattr(self, bound.name) > 0:
                raise InvalidInput(f"the budget's {bound.name} must be above 0")


@dataclass
class Spent:
    """What was not measured is None."""

    model_calls: int = 0
    model_tokens: int | None = None
    runs: int = 0
    cost_usd: float | None = None


def check_affordable(budget: Budget, spent: Spent, runs: int, cost_per_run: float | None) -> None:
    if runs > (runs_left := budget.runs - spent.runs):
        raise OverBudget(
            f"trying a change needs {runs:,} runs, and the budget has {runs_left:,} left"
        )
    cost_left = budget.cost_usd - (spent.cost_usd or 0)
    if (cost := runs * (cost_per_run or 0)) > cost_left:
        raise OverBudget(
            f"trying a change would cost about ${cost:,.2f}, "
            f"and the budget has ${max(cost_left, 0):,.2f} left"
        )
