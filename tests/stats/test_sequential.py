import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm, ttest_1samp

from evalplane_server.stats import (
    boundaries,
    conditional_power,
    detectable_gain,
    look_sizes,
    t_upper_bound,
    worn_alpha,
    z_statistic,
)


@pytest.mark.parametrize(
    ("items", "sizes"),
    [
        (0, ()),
        (7, (7,)),
        (22, (20, 22)),
        (50, (20, 25, 30, 35, 40, 45, 50)),
        (200, (20, 30, 40, 60, 80, 100, 120, 140, 160, 180, 200)),
        (1319, (27, 66, 132, 198, 264, 396, 528, 660, 792, 924, 1056, 1188, 1319)),
    ],
)
def test_looks_start_at_twenty_items_and_end_at_all(items, sizes):
    assert look_sizes(items) == sizes


def test_boundaries_for_fifty_items_match_the_reference():
    expected = (2.409, 2.370, 2.257, 2.145, 2.040, 1.940, 1.845)
    assert boundaries(look_sizes(50), 0.05) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("alpha", "expected"), [(0.05, (3.291, 1.848)), (0.025, (3.481, 2.174))])
def test_boundaries_for_two_hundred_items_match_the_reference(alpha, expected):
    first, *_, last = boundaries(look_sizes(200), alpha)
    assert (first, last) == pytest.approx(expected, abs=1e-3)


def test_single_look_is_the_plain_one_sided_test():
    assert boundaries((12,), 0.05) == pytest.approx((norm.isf(0.05),))


@pytest.mark.parametrize("alpha", [0.05, 0.05 / 2550, 1e-10])
@pytest.mark.parametrize("first_size", [20, 500, 990])
def test_second_look_spends_exactly_what_is_left(alpha, first_size):
    first, second = boundaries((first_size, 1000), alpha)
    t = first_size / 1000

    def passes_second(z):
        return norm.pdf(z) * norm.sf((second - z * math.sqrt(t)) / math.sqrt(1 - t))

    spent, _ = quad(passes_second, -8, first, epsabs=0, epsrel=1e-7)
    assert spent / alpha == pytest.approx(1 - t**2, rel=1e-4)


def test_thirteen_looks_together_spend_a_tiny_alpha():
    alpha, sizes, drift = 0.05 / 2550, look_sizes(1000), 4.5
    t = np.array(sizes) / 1000
    steps = np.diff(t, prepend=0)
    # Passes are too rare to count, so paths drift upwards and are weighted back.
    paths = np.random.default_rng(1).normal(drift * steps, np.sqrt(steps), (100_000, 13)).cumsum(1)
    passes = paths >= np.array(boundaries(sizes, alpha)) * np.sqrt(t)
    look = passes.argmax(axis=1)
    weights = np.exp(drift**2 * t[look] / 2 - drift * paths[np.arange(len(paths)), look])
    assert (weights * passes.any(axis=1)).mean() == pytest.approx(alpha, rel=0.03)


@pytest.mark.parametrize(
    ("sizes", "alpha"), [((20, 40), 0), ((20, 40), 1), ((20, 20), 0.05), ((0, 20), 0.05)]
)
def test_impossible_plan_is_refused(sizes, alpha):
    with pytest.raises(ValueError, match="must"):
        boundaries(sizes, alpha)


def test_futility_figure_matches_the_reference():
    assert conditional_power(0, 0.5, 1.8478) == pytest.approx(0.0323, abs=1e-4)


def test_last_look_leaves_nothing_to_chance():
    assert [conditional_power(z, 1, 1.85) for z in (1.84, 1.85)] == [0, 1]


def test_levels_on_one_holdout_add_up_to_less_than_alpha():
    levels = [worn_alpha(0.05, j, trial_follows=False) for j in range(1, 51)]
    assert (levels[0], levels[-1], sum(levels)) == pytest.approx(
        (0.025, 0.05 / 2550, 0.05 * 50 / 51)
    )


def test_holdout_wears_more_slowly_when_a_live_trial_follows():
    assert worn_alpha(0.05, 5, trial_follows=True) == pytest.approx(0.01)


def test_proposals_are_counted_from_one():
    with pytest.raises(ValueError, match="from 1"):
        worn_alpha(0.05, 0, trial_follows=False)


@pytest.mark.parametrize(
    ("items", "alpha", "margin"), [(30, 0.05, 0), (200, 0.025, 0), (1000, 0.05, 0.05)]
)
def test_detectable_gain_passes_about_four_times_in_five(items, alpha, margin):
    gain = detectable_gain(items, alpha, 1, margin)
    sizes = look_sizes(items)
    looks = list(zip(sizes, boundaries(sizes, alpha), strict=True))
    shares = [0.1 + max(-gain, 0), 0.8 - abs(gain), 0.1 + max(gain, 0)]
    passes = [
        any(z_statistic(pairs[:size], -margin, -1, 1) >= boundary for size, boundary in looks[::-1])
        for pairs in np.random.default_rng(1).choice([-1, 0, 1], (1500, items), p=shares)
    ]
    assert np.mean(passes) == pytest.approx(0.8, abs=0.06)


def test_detectable_gain_is_in_the_scores_units():
    assert detectable_gain(200, 0.05, 4, 0.2) == pytest.approx(
        4 * detectable_gain(200, 0.05, 1, 0.05)
    )


@pytest.mark.parametrize(("alpha", "fewest"), [(0.05, 3), (0.025, 4), (0.05 / 2550, 17)])
def test_items_too_few_to_pass_by_winning_all_detect_nothing(alpha, fewest):
    assert detectable_gain(0, alpha, 1) is None
    assert detectable_gain(fewest - 1, alpha, 1) is None
    assert 0.9 < detectable_gain(fewest, alpha, 1) <= 1


def test_t_upper_bound_is_at_the_level_of_the_boundary():
    values = [-3, -1, -4, 1, -5, -9]
    expected = ttest_1samp(values, 0, alternative="less").confidence_interval(norm.cdf(2.4)).high
    assert t_upper_bound(values, 2.4) == pytest.approx(expected)
    assert t_upper_bound([-3], 2.4) is None
