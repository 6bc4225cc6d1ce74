import math
from dataclasses import dataclass

from evalplane_server.stats.numerics import ROUNDING


@dataclass(frozen=True)
class Scale:
    """A score's bounds and direction."""

    low: float = 0.0
    high: float = 1.0
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise ValueError(
                f"a score's bounds must be finite, the lower first; got [{self.low}, {self.high}]"
            )

    @property
    def worst(self) -> float:
        return self.high if self.lower_is_better else self.low

    @property
    def best(self) -> float:
        return self.low if self.lower_is_better else self.high

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def sign(self) -> int:
        """Turns a difference into a gain, and back."""
        return -1 if self.lower_is_better else 1

    @property
    def rounding(self) -> float:
        """How far from a bound a value may lie and still be on it."""
        return ROUNDING * max(abs(self.low), abs(self.high))

    def holds(self, value: float) -> bool:
        return self.low - self.rounding <= value <= self.high + self.rounding
