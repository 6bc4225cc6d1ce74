"""One arm's runs for one score, and what each run counts as."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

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
        runs = np.where(self.agent_failed, worst, self.values)
        runs[~self.finished] = np.nan
        return runs

    def after_retries(self, worst: float) -> Floats:
        """As `counted`, but a run that a retry finished has that retry's score."""
        runs = self.counted(worst)
        np.copyto(runs, self.values, where=self.scored)
        return runs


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
    means: Floats = (runs if valid.all() else np.where(valid, runs, 0.0)).sum(axis=1, dtype=float)
    with np.errstate(invalid="ignore"):
        means /= count_per_item(valid)
    return means


def count_per_item(runs: Flags) -> NDArray[np.int16]:
    """Narrow, because there can be millions of items, but only a hundred trials."""
    counts: NDArray[np.int16] = runs.sum(axis=1, dtype=np.int16)
    return counts
