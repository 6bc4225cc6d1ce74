"""The arithmetic of the charts, which templates draw as SVG in percentages of any width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_FARTHEST = 1e300
_TICKS = 5


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float], padding: float = 0.08) -> "Axis":
        finite = [value for value in values if abs(value) < _FARTHEST] or [0]
        low, high = min(finite), max(finite)
        spare = max((high - low) * padding, abs(high) * 1e-6, 1e-9) if high > low else 0
        spare = spare or max(abs(high) * padding, 0.1)
        return cls(low - spare, high + spare)

    def share(self, value: float) -> float:
        return min(1, max(0, (value - self.low) / (self.high - self.low)))

    def x(self, value: float) -> str:
        return f"{self.share(value):.2%}"

    def y(self, value: float) -> str:
        return f"{1 - self.share(value):.2%}"

    def width(self, start: float, end: float, least: float = 0) -> str:
        return f"{max(self.share(end) - self.share(start), least):.2%}"

    @property
    def ticks(self) -> list[float]:
        rough = (self.high - self.low) / _TICKS
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
        return [
            n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]
