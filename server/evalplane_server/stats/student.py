"""Student's t, for values that have no bounds."""

import math

import numpy as np

from evalplane_server.stats.interval import TAIL, Interval
from evalplane_server.stats.numerics import Values


def t_interval(values: Values) -> Interval | None:
    """The t interval of the mean. None below two values, which show no spread."""
    return t_limits(values, TAIL)


def t_limits(values: Values, tail: float) -> Interval | None:
    """The limits that leave out `tail` on each side."""
    sample = np.asarray(values, dtype=np.float64)
    if sample.size < 2:
        return None
    if sample.min() == sample.max():
        return Interval(float(sample[0]), float(sample[0]))

    # Imported late: it is slow to load, and most reports have only bounded scores.
    from scipy.special import stdtrit

    # Squares of huge or tiny values would leave the range of a float.
    unit = float(np.abs(sample).max())
    standard_error = unit * float((sample / unit).std(ddof=1)) / math.sqrt(sample.size)
    reach = -float(stdtrit(sample.size - 1, tail)) * standard_error
    mean = float(sample.mean())
    return Interval(mean - reach, mean + reach)
