"""Array types, the normal distribution and a root finder.

Importing scipy for these would add a quarter of a second to every cold start.
"""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Values: TypeAlias = Floats | Sequence[float]

# Relative. Numbers this close differ by rounding alone.
ROUNDING = 1e-12


def normal_tail(z: float) -> float:
    """The chance that a standard normal exceeds z. Unlike 1 - cdf, it is exact far out."""
    return math.erfc(z / math.sqrt(2)) / 2


def z_of_tail(tail: float) -> float:
    return -NormalDist().inv_cdf(tail)


def first_where(
    holds: Callable[[float], bool], low: float, high: float, *, halvings: int = 44
) -> float:
    """The point in (low, high] from which `holds` is true; `high` if it never is."""
    for _ in range(halvings):
        middle = (low + high) / 2
        if not low < middle < high:
            break
        if holds(middle):
            high = middle
        else:
            low = middle
    return high
