"""Which of two arms is better on one score, and how sure that is."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from evalplane_server.stats.bounded import bounded_interval
from evalplane_server.stats.interval import Interval
from evalplane_server.stats.numerics import ROUNDING, Floats
from evalplane_server.stats.pairs import Gains
from evalplane_server.stats.scale import Scale
from evalplane_server.stats.student import t_interval

# The sign test first reaches 5%, on two sides, at six of six.
FEWEST_EQUAL_GAINS = 6


class Finding(Enum):
    BETTER = auto()
    WORSE = auto()
    UNCLEAR = auto()
    # It would be BETTER, but the missing runs could overturn that.
    UNCLEAR_MISSING = auto()


@dataclass(frozen=True)
class Comparison:
    pairs: int
    missing_pairs: int
    # Candidate minus baseline, in the score's own units, whichever direction is better.
    difference: float | None
    interval: Interval | None
    wins: int
    losses: int
    ties: int
    finding: Finding


def compare(gains: Gains, scale: Scale, *, out_of_bounds: bool) -> Comparison:
    def interval_of(values: Floats) -> Interval | None:
        if out_of_bounds:
            interval = t_interval(values)
            # A few equal differences would give a point, and so a finding from no spread at all.
            is_point = interval is not None and interval.low == interval.high
            return None if is_point and values.size < FEWEST_EQUAL_GAINS else interval
        return bounded_interval(values, -scale.width, scale.width) if values.size else None

    def survives_missing_runs() -> bool:
        if np.array_equal(gains.observed, gains.pessimistic):
            return True
        at_worst = interval_of(gains.pessimistic)
        return at_worst is not None and at_worst.low > 0

    observed = gains.observed
    interval = interval_of(observed)
    if interval is None or interval.low <= 0 <= interval.high:
        finding = Finding.UNCLEAR
    elif interval.high < 0:
        finding = Finding.WORSE
    else:
        finding = Finding.BETTER if survives_missing_runs() else Finding.UNCLEAR_MISSING

    def as_difference(gain: float) -> float:
        # Adding 0.0 turns -0.0, which would print with its sign, into 0.0.
        return scale.sign * gain + 0.0

    if interval is not None:
        interval = Interval(*sorted(map(as_difference, (interval.low, interval.high))))
    return Comparison(
        pairs=observed.size,
        missing_pairs=gains.missing_pairs,
        difference=as_difference(_mean_gain(observed)) if observed.size else None,
        interval=interval,
        wins=int((observed > 0).sum()),
        losses=int((observed < 0).sum()),
        ties=int((observed == 0).sum()),
        finding=finding,
    )


def _mean_gain(gains: Floats) -> float:
    """Exactly 0 when wins and losses cancel but for rounding."""
    mean = float(gains.mean())
    return mean if abs(mean) > ROUNDING * float(np.abs(gains).mean()) else 0.0
