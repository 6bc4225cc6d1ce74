"""The score test for the mean of bounded values, and the interval that inverts it.

On 0/1 values the interval is Wilson's, and on differences of 0/1 values it is Tango's.
"""

import math
from dataclasses import dataclass

import numpy as np

from evalplane_server.stats.interval import TAIL, Interval
from evalplane_server.stats.numerics import ROUNDING, Floats, Values, first_where, z_of_tail
from evalplane_server.stats.scale import Scale


def z_statistic(values: Values, mu: float, low: float, high: float) -> float:
    """How far the values' mean lies above `mu`, as a standard normal deviate.

    It is infinite when `mu` is on a bound and some value is not, and 0 without values.
    """
    return Tally.of(values, low, high).z(mu)


def bounded_interval(values: Values, low: float, high: float) -> Interval:
    """Every mean that `z_statistic` does not reject at 5%. Without values, that is all of them."""
    tally = Tally.of(values, low, high)
    if not tally.size:
        return Interval(low, high)
    z = z_of_tail(TAIL)
    # Subtracting from 0.0, unlike negating, never gives -0.0.
    return Interval(tally.lower_limit(z), 0.0 - tally.mirrored().lower_limit(z))


@dataclass(frozen=True)
class Tally:
    """Distinct values with their counts, so that a million 0/1 scores cost no more than two."""

    values: Floats
    counts: Floats
    low: float
    high: float

    @classmethod
    def of(cls, values: Values, low: float, high: float) -> "Tally":
        scale = Scale(low, high)
        distinct, counts = np.unique(np.asarray(values, dtype=np.float64), return_counts=True)
        for extreme in (*distinct[:1], *distinct[-1:]):
            if not scale.holds(extreme):
                raise ValueError(f"the value {extreme} lies outside its bounds [{low}, {high}]")
        return cls(distinct.clip(low, high), counts.astype(np.float64), low, high)

    @property
    def size(self) -> float:
        return float(self.counts.sum())

    def mirrored(self) -> "Tally":
        return Tally(-self.values, self.counts, -self.high, -self.low)

    def z(self, mu: float) -> float:
        deviations = self.values - mu
        excess = float((self.counts * deviations).sum())
        if excess < 0:
            return -self.mirrored().z(-mu)
        if not excess > 0:
            return 0.0
        if mu <= self.low:
            return math.inf
        steepest = (1 - ROUNDING) / (mu - self.low)
        tilt = first_where(
            lambda tilt: self._tilted_excess(deviations, tilt) < 0, 0, steepest, halvings=64
        )
        return math.sqrt(tilt * excess)

    def lower_limit(self, z: float) -> float:
        """The supposed mean at which the statistic equals a positive `z`."""
        size = self.size
        mean = float((self.counts * self.values).sum()) / size
        mean = min(max(mean, float(self.values.min())), float(self.values.max()))

        # Z² = tilt × excess fixes the tilt for each mean, so one search does the work of two.
        def is_plausible(mu: float) -> bool:
            tilt = z * z / (size * (mean - mu))
            if tilt * (mu - self.low) > 1 - ROUNDING:
                return True
            return self._tilted_excess(self.values - mu, tilt) < 0

        return first_where(is_plausible, self.low, mean)

    def _tilted_excess(self, deviations: Floats, tilt: float) -> float:
        """Σ u / (1 + λu), which is 0 at the tilt that moves the mean onto the supposed one."""
        terms = deviations * tilt
        terms += 1
        np.divide(deviations, terms, out=terms)
        terms *= self.counts
        return float(terms.sum())
