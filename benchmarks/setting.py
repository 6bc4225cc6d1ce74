"""How large a measurement is, and where it keeps its data."""

import statistics
from dataclasses import dataclass

from tests.support.postgres import Postgres

QUICK_DIVISOR = 100


@dataclass(frozen=True)
class Setting:
    postgres: Postgres
    rounds: int
    quick: bool

    def sized(self, full, least=1):
        return max(full // QUICK_DIVISOR, least) if self.quick else full

    def medians(self, measure):
        """The median of each of the figures that `measure` returns, over the rounds."""
        rounds = [measure() for _ in range(self.rounds)]
        return [statistics.median(figures) for figures in zip(*rounds, strict=True)]
