import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from evalplane_server.stats import Interval, bounded_interval, z_statistic
from tests.stats.arms import differences, ends

counts = st.integers(0, 200)
fractions = st.lists(st.floats(0, 1), min_size=1, max_size=30)


@pytest.mark.parametrize(
    ("values", "low", "expected"),
    [
        ([1] * 8 + [0] * 2, 0, (0.49016, 0.94332)),
        ([1] * 20, 0, (0.83887, 1)),
        ([1] * 10 + [2 / 3] * 5 + [1 / 3] * 3 + [0] * 2, 0, (0.54373, 0.83644)),
        (differences(12, 4, 50), -1, (0.00349, 0.31498)),
        (differences(22, 7, 100), -1, (0.04722, 0.25477)),
        (differences(0, 0, 50), -1, (-0.07135, 0.07135)),
    ],
)
def test_interval_matches_the_reference(values, low, expected):
    assert ends(bounded_interval(values, low, 1)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("wins", "losses", "mu", "expected"),
    [(12, 4, 0, 2), (4, 12, 0, -2), (12, 4, -0.05, 2.55419), (0, 0, -0.05, 1.62221), (0, 0, 0, 0)],
)
def test_z_matches_the_reference(wins, losses, mu, expected):
    assert z_statistic(differences(wins, losses, 50), mu, -1, 1) == pytest.approx(
        expected, abs=1e-4
    )


@given(counts, counts)
def test_interval_is_wilsons_on_pass_or_fail(passes, failures):
    failures += not passes
    wilson = binomtest(passes, passes + failures).proportion_ci(method="wilson")
    interval = bounded_interval([1] * passes + [0] * failures, 0, 1)
    assert ends(interval) == pytest.approx(ends(wilson), abs=1e-9)


@given(counts, counts, st.integers(1, 200), st.integers(-90, 90))
def test_z_is_tangos_on_paired_pass_or_fail(wins, losses, ties, percent):
    n, mu = wins + losses + ties, percent / 100 + 0.005
    b = -wins - losses + (2 * n - wins + losses) * mu
    loss_rate = (math.sqrt(b * b + 8 * n * losses * mu * (1 - mu)) - b) / (4 * n)
    tango = (wins - losses - n * mu) / math.sqrt(n * (2 * loss_rate + mu * (1 - mu)))
    assert z_statistic(differences(wins, losses, n), mu, -1, 1) == pytest.approx(tango, abs=1e-6)


@given(fractions)
def test_interval_holds_the_mean_and_is_never_a_point(values):
    low, high = ends(bounded_interval(values, 0, 1))
    assert 0 <= low <= sum(values) / len(values) <= high <= 1
    assert high - low > 0.01


@given(fractions)
def test_interval_ends_where_z_reaches_the_critical_value(values):
    values = [*values, 0.5]
    zs = [z_statistic(values, end, 0, 1) for end in ends(bounded_interval(values, 0, 1))]
    assert zs == pytest.approx([1.959964, -1.959964], abs=1e-5)


@given(fractions)
def test_interval_follows_a_change_of_units(values):
    expected = [1 + 4 * end for end in ends(bounded_interval(values, 0, 1))]
    assert ends(bounded_interval([1 + 4 * value for value in values], 1, 5)) == pytest.approx(
        expected
    )


def test_mean_supposed_on_a_bound_is_ruled_out_by_any_value_off_it():
    assert z_statistic([0, 0, 1], 0, 0, 1) == math.inf
    assert z_statistic([0, 1, 1], 1, 0, 1) == -math.inf
    assert z_statistic([1, 1, 1], 1, 0, 1) == 0


def test_interval_reaches_a_bound_exactly_when_every_value_is_on_it():
    assert str(bounded_interval([0] * 7, 0, 1).low) == "0.0"
    assert str(bounded_interval([0] * 7, -1, 0).high) == "0.0"
    assert bounded_interval([0.1] * 3, 0, 0.1).high == 0.1


def test_no_values_rule_out_nothing():
    assert bounded_interval([], 1, 5) == Interval(1, 5)
    assert z_statistic([], 2, 1, 5) == 0


@pytest.mark.parametrize("value", [1.01, -0.01, math.nan])
def test_value_outside_its_bounds_is_refused(value):
    with pytest.raises(ValueError, match="outside its bounds"):
        bounded_interval([0.5, value], 0, 1)
