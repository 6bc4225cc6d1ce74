"""Tokens, time and cost per run."""

from dataclasses import dataclass

import numpy as np

from evalplane_server.stats.numerics import Values


@dataclass(frozen=True)
class Measure:
    measured: int
    mean: float
    median: float
    p90: float
    total: float


def measure(values: Values) -> Measure | None:
    """NaN is a run that was not measured. None when no run was: that is not zero."""
    runs = np.asarray(values, dtype=np.float64)
    measured = runs[~np.isnan(runs)]
    if not measured.size:
        return None
    total = float(measured.sum())
    median, p90 = np.percentile(measured, [50, 90], overwrite_input=True)
    return Measure(measured.size, total / measured.size, float(median), float(p90), total)
