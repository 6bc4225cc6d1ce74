"""The mathematics of stopping early: when to look, and what a look must show."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from evalplane_server.stats.bounded import Tally
from evalplane_server.stats.numerics import Floats, Values, first_where, normal_tail, z_of_tail
from evalplane_server.stats.student import t_limits

LOOK_PERCENTS = (2, 5, 10, 15, 20, 30, 40, 50, 60, 70, 80, 90, 100)
SMALLEST_LOOK = 20

# What `detectable_gain` aims at, and what it assumes.
POWER = 0.8
CONTRARY_SHARE = 0.1


def look_sizes(items: int) -> tuple[int, ...]:
    """After how many items to look. The last look is at all of them, however few."""
    sizes = {-(-items * percent // 100) for percent in LOOK_PERCENTS}
    return tuple(sorted(size for size in sizes if size >= SMALLEST_LOOK or size == items > 0))


def boundaries(look_sizes: Sequence[int], alpha: float) -> tuple[float, ...]:
    """The Z that passes at each look, spending alpha·t² by the fraction t of items (Lan-DeMets)."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1; got {alpha}")
    if any(earlier >= later for earlier, later in pairwise((0, *look_sizes))):
        raise ValueError(f"look sizes must be positive and rising; got {tuple(look_sizes)}")
    return _boundaries(tuple(look_sizes), alpha)


def conditional_power(z: float, fraction: float, last_boundary: float) -> float:
    """The chance of passing the last look, going by the `z` seen at this fraction of the items.

    It allows for the uncertainty in the gain so far, by a flat prior on the true gain.
    """
    if fraction >= 1:
        return float(z >= last_boundary)
    return normal_tail((last_boundary * math.sqrt(fraction) - z) / math.sqrt(1 - fraction))


def worn_alpha(alpha: float, j: int, trial_follows: bool) -> float:
    """The level for the j-th proposal, from 1, that is gated on a holdout.

    The levels add up to at most alpha, unless a live trial follows as a second test.
    """
    if j < 1:
        raise ValueError(f"proposals on a holdout are counted from 1; got {j}")
    return alpha / j if trial_follows else alpha / (j * (j + 1))


def detectable_gain(
    items: int, alpha: float, scale_width: float, margin: float = 0
) -> float | None:
    """About the true gain, in the score's units, at which this many items pass 80% of the time.

    It assumes a pass/fail score with one trial per item, and that a tenth of the items go against
    the better arm. Steadier scores detect less than this. With a margin it can be negative.
    None when the items cannot pass even if every one is a win.
    """
    sizes = look_sizes(items)
    limits = boundaries(sizes, alpha)
    null = -margin / scale_width
    looks = zip(sizes, limits, strict=True)
    if not any(_expected_pairs(size, gain=1).z(null) >= limit for size, limit in looks):
        return None

    def is_detected(gain: float) -> bool:
        pairs = _expected_pairs(items, gain)
        variance = float((pairs.counts * (pairs.values - gain) ** 2).sum()) / items
        unlucky = gain - z_of_tail(1 - POWER) * math.sqrt(variance / items)
        return _expected_pairs(items, max(unlucky, -1)).z(null) >= limits[-1]

    return scale_width * first_where(is_detected, max(null, -1), 1, halvings=20)


def t_upper_bound(values: Values, z_boundary: float) -> float | None:
    """The t bound on the mean, at a boundary's one-sided level. None below two values."""
    limits = t_limits(values, normal_tail(z_boundary))
    return None if limits is None else limits.high


def _expected_pairs(items: int, gain: float) -> Tally:
    """The losses, ties and wins that `detectable_gain` expects at this gain."""
    contrary = min(CONTRARY_SHARE, (1 - abs(gain)) / 2)
    losses, wins = contrary + max(-gain, 0), contrary + max(gain, 0)
    shares = np.array([losses, max(1 - losses - wins, 0), wins])
    return Tally(np.array([-1.0, 0.0, 1.0]), items * shares, -1, 1)


@lru_cache(maxsize=1024)
def _boundaries(sizes: tuple[int, ...], alpha: float) -> tuple[float, ...]:
    # With no true gain, Z·√t is a Brownian motion. The paths that have not yet passed are
    # carried from look to look as a mass at each of some positions.
    positions, masses = np.zeros(1), np.ones(1)
    times = [0.0, *(size / sizes[-1] for size in sizes)]
    finest = math.sqrt(min((after - before for before, after in pairwise(times)), default=1))
    found = []
    for before, now in pairwise(times):
        spread, step = math.sqrt(now), math.sqrt(now - before)
        spend = alpha * (now**2 - before**2)
        # Earlier looks took between none and all of their alpha out of this look's tail.
        lowest, highest = spread * z_of_tail(alpha * now**2), spread * z_of_tail(spend)
        barrier = _barrier(positions, masses, step, spend, lowest, highest)
        found.append(barrier / spread)

        # Paths further down than this never come back.
        nodes, weights = _quadrature(min(barrier, 0) - 5 * spread, barrier, panel=4 * finest)
        moves = np.exp(-(((nodes[:, None] - positions) / step) ** 2) / 2)
        density = (moves * masses).sum(axis=1) / (step * math.sqrt(math.tau))
        positions, masses = nodes, density * weights
    return tuple(found)


def _barrier(
    positions: Floats, masses: Floats, step: float, spend: float, lowest: float, highest: float
) -> float:
    """The height that a mass of `spend` ends above, after a normal step of this size."""

    def is_affordable(barrier: float) -> bool:
        tails = [normal_tail(z) for z in ((barrier - positions) / step).tolist()]
        return float((masses * tails).sum()) <= spend

    return first_where(is_affordable, lowest, highest, halvings=20)


def _quadrature(low: float, high: float, panel: float) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights, on panels no wider than `panel`."""
    nodes, weights = _unit_panel()
    panels = math.ceil((high - low) / panel)
    half = (high - low) / panels / 2
    centres = np.linspace(low + half, high - half, panels)
    return (centres[:, None] + half * nodes).ravel(), np.tile(half * weights, panels)


@lru_cache(maxsize=1)
def _unit_panel() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(8)
