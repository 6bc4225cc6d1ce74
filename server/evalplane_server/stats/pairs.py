"""Two arms, item by item."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalplane_server.stats.numerics import ROUNDING, Floats
from evalplane_server.stats.scale import Scale
from evalplane_server.stats.trials import Trials, mean_per_item, widen


@dataclass(frozen=True, eq=False)
class Gains:
    """Differences per item, signed so that positive is better. A tie is exactly 0."""

    # Over the items on which both arms have a valid trial.
    observed: Floats
    # Over every item, with the candidate's missing runs at the worst, the baseline's at the best.
    pessimistic: Floats
    # Items on which an arm has no valid trial.
    missing_pairs: int


def gains(candidate: Trials, baseline: Trials, scale: Scale, *, so_far: bool = False) -> Gains:
    """The candidate's gains. A run is missing when it is invalid or has not finished.

    With `so_far`, unfinished runs are left out instead, and so are the items on which an arm has
    finished none. That suits a report, but not a gate: failures may be the last to finish.
    """
    scale = _shared_scale(candidate, baseline, scale)
    candidate_runs, baseline_runs = candidate.counted(scale.worst), baseline.counted(scale.worst)

    def with_missing_at(value: float, arm: Trials, runs: Floats) -> Floats:
        return np.where(arm.invalid if so_far else np.isnan(runs), value, runs)

    observed = _gain_per_item(candidate_runs, baseline_runs, scale)
    pessimistic = _gain_per_item(
        with_missing_at(scale.worst, candidate, candidate_runs),
        with_missing_at(scale.best, baseline, baseline_runs),
        scale,
    )
    observed, pessimistic = observed[~np.isnan(observed)], pessimistic[~np.isnan(pessimistic)]
    return Gains(observed, pessimistic, missing_pairs=pessimistic.size - observed.size)


def item_means(candidate: Trials, baseline: Trials, scale: Scale) -> tuple[Floats, Floats]:
    """Each arm's mean per item, as `assess` counts it; NaN where an item has no valid trial."""
    worst = _shared_scale(candidate, baseline, scale).worst
    return mean_per_item(candidate.counted(worst)), mean_per_item(baseline.counted(worst))


def regressions(candidate: Trials, baseline: Trials, scale: Scale) -> NDArray[np.intp]:
    """The indexes of the items on which the candidate did worse: worst first, ties by index."""
    scale = _shared_scale(candidate, baseline, scale)
    gain = _gain_per_item(candidate.counted(scale.worst), baseline.counted(scale.worst), scale)
    worse = np.flatnonzero(gain < 0)
    worse = worse[np.argsort(gain[worse])]
    # 1 - ⅔ and ⅓ - 0 are one loss but two floats, so near neighbours share a rank.
    ordered = gain[worse]
    rank = np.cumsum(np.diff(ordered, prepend=ordered[:1]) > scale.rounding)
    return worse[np.lexsort((worse, rank))]


def _shared_scale(candidate: Trials, baseline: Trials, scale: Scale) -> Scale:
    if len(candidate.values) != len(baseline.values):
        raise ValueError(
            f"the arms must have the same items; the candidate has {len(candidate.values)}"
            f" and the baseline {len(baseline.values)}"
        )
    return widen(scale, candidate, baseline)


def _gain_per_item(candidate_runs: Floats, baseline_runs: Floats, scale: Scale) -> Floats:
    gain = scale.sign * (mean_per_item(candidate_runs) - mean_per_item(baseline_runs))
    # The same scores summed in another order must not make a win or a loss.
    largest = np.fmax.reduce(np.abs(candidate_runs), axis=1, initial=0)
    np.fmax(largest, np.fmax.reduce(np.abs(baseline_runs), axis=1, initial=0), out=largest)
    largest *= ROUNDING
    gain[np.abs(gain) <= largest] = 0.0
    return gain.clip(-scale.width, scale.width, out=gain)
