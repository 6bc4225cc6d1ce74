"""One arm's runs for one score, and what each run counts as."""

from dataclasses import dataclass, replace

import numpy as np

from evalplane_server.stats.numerics import Flags, Floats
from evalplane_server.stats.scale import Scale


@dataclass(frozen=True, eq=False)
class Trials:
    """Three arrays of shape (items, trials)."""

    # NaN where the run lacks this score, is invalid or has not finished.
    values: Floats
    # The agent threw or timed out on some attempt. `values` may still hold a retry's score.
    agent_failed: Flags
    finished: Flags

    def __post_init__(self) -> None:
        shapes = [self.values.shape, self.agent_failed.shape, self.finished.shape]
        if self.values.ndim != 2 or len(set(shapes)) > 1:
            raise ValueError(f"the arrays must share one shape, (items, trials); got {shapes}")

    @property
    def scored(self) -> Flags:
        return self.finished & ~np.isnan(self.values)

    @property
    def invalid(self) -> Flags:
        return self.finished & np.isnan(self.values) & ~self.agent_failed

    def counted(self, worst: float) -> Floats:
        """What each run counts as, or NaN. A retry must not hide that the agent failed."""
        return np.where(self.finished, np.where(self.agent_failed, worst, self.values), np.nan)

    def after_retries(self, worst: float) -> Floats:
        """As `counted`, but a run that a retry finished has that retry's score."""
        return np.where(self.scored, self.values, self.counted(worst))


def widen(scale: Scale, *arms: Trials) -> Scale:
    """The scale, stretched over every score of these arms. It is equal if none left its bounds."""
    low, high = scale.low, scale.high
    for arm in arms:
        scores = arm.values[arm.scored]
        low, high = float(scores.min(initial=low)), float(scores.max(initial=high))
    if scale.holds(low) and scale.holds(high):
        return scale
    return replace(scale, low=low, high=high)


def mean_per_item(runs: Floats) -> Floats:
    """Each row's mean, without its NaNs; NaN where it has nothing else."""
    valid = ~np.isnan(runs)
    totals = np.where(valid, runs, 0.0).sum(axis=1)
    with np.errstate(invalid="ignore"):
        means: Floats = totals / valid.sum(axis=1)
    return means
