"""One arm's figures for one score."""

from dataclasses import dataclass

import numpy as np

from evalplane_server.stats.bounded import bounded_interval
from evalplane_server.stats.interval import Interval
from evalplane_server.stats.numerics import Floats
from evalplane_server.stats.scale import Scale
from evalplane_server.stats.student import t_interval
from evalplane_server.stats.trials import Trials, count_per_item, mean_per_item, widen


@dataclass(frozen=True)
class Summary:
    # Items with at least one valid trial.
    items: int
    # Finished runs with no value and no agent failure.
    invalid: int
    mean: float | None
    interval: Interval | None
    # pass^1, pass^2, …, for as long as some item has that many valid trials.
    pass_k: tuple[float, ...]
    # Present only when it differs from `mean`.
    mean_after_retries: float | None
    out_of_bounds: bool


def summarize(trials: Trials, scale: Scale, *, widened: Scale | None = None) -> Summary:
    """`widened` is the scale stretched over every arm, so that all are treated alike."""
    widened = widened or widen(scale, trials)
    out_of_bounds = widened != scale
    invalid = int(trials.invalid.sum())
    # One array of runs at a time: each takes 8 MB for a million.
    means = _means_of_valid_items(trials.counted(widened.worst), widened)
    if not (items := means.size):
        return Summary(0, invalid, None, None, (), None, out_of_bounds)
    mean = float(means.mean().clip(widened.low, widened.high))
    interval = (
        t_interval(means) if out_of_bounds else bounded_interval(means, scale.low, scale.high)
    )
    del means

    after_retries = mean
    if trials.agent_failed.any():
        after_retries = float(
            _means_of_valid_items(trials.after_retries(widened.worst), widened).mean()
        )
    return Summary(
        items=items,
        invalid=invalid,
        mean=mean,
        interval=interval,
        pass_k=() if out_of_bounds else _pass_k(trials, scale),
        mean_after_retries=after_retries if abs(after_retries - mean) > scale.rounding else None,
        out_of_bounds=out_of_bounds,
    )


def _means_of_valid_items(runs: Floats, scale: Scale) -> Floats:
    means = mean_per_item(runs)
    del runs
    means = means[~np.isnan(means)]
    return means.clip(scale.low, scale.high, out=means)


def _pass_k(trials: Trials, scale: Scale) -> tuple[float, ...]:
    """For each k, the mean of C(passes, k) / C(valid, k) over the items with k valid trials."""
    shortfalls = trials.counted(scale.worst)
    shortfalls -= scale.best
    valid = count_per_item(~np.isnan(shortfalls))
    passes = count_per_item(np.abs(shortfalls, out=shortfalls) <= scale.rounding)
    del shortfalls
    chances = np.ones(len(valid))
    pass_k = []
    for drawn in range(valid.max()):
        enough = valid > drawn
        valid, passes, chances = valid[enough], passes[enough], chances[enough]
        chances *= np.maximum(passes - drawn, 0)
        chances /= valid - drawn
        pass_k.append(float(chances.mean()))
    return tuple(pass_k)
