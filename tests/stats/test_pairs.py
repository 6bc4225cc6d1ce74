import numpy as np
import pytest

from evalplane_server.stats import Scale, gains, item_means, regressions
from tests.stats.arms import INVALID, UNFINISHED, Threw, arm


def test_gains_set_each_missing_run_against_the_candidate():
    candidate = arm([[1, 1], [1, INVALID], [1, 1], [UNFINISHED, UNFINISHED]])
    baseline = arm([[0, 1], [0, 0], [0, UNFINISHED], [0, 1]])
    result = gains(candidate, baseline, Scale())
    assert result.observed.tolist() == [0.5, 1, 1]
    assert result.pessimistic.tolist() == [0.5, 0.5, 0.5, -0.5]
    assert result.missing_pairs == 1


def test_gains_are_positive_for_a_fall_when_lower_is_better():
    result = gains(arm([1, INVALID, 2]), arm([4, 4, INVALID]), Scale(1, 5, lower_is_better=True))
    assert result.observed.tolist() == [3]
    assert result.pessimistic.tolist() == [3, -1, -1]


def test_item_means_count_failures_as_the_shared_worst():
    means = item_means(arm([[1, Threw()], [INVALID, UNFINISHED]]), arm([[-5, 1], [1, 1]]), Scale())
    np.testing.assert_array_equal(means, [[-2, np.nan], [-2, 1]])


def test_regressions_come_worst_first_then_by_index():
    candidate = arm([[1, 0, 0], [1, 1, 0], [0, 0, 0], [1, 1, 1], [0, 0, 0], [INVALID] * 3])
    baseline = arm([[1, 1, 0], [1, 1, 1], [1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 1, 1]])
    assert regressions(candidate, baseline, Scale()).tolist() == [4, 0, 1, 2]
    assert regressions(candidate, baseline, Scale(lower_is_better=True)).tolist() == [3]


def test_rounding_is_no_regression():
    assert regressions(arm([[0.3, 0.2, 0.1]]), arm([[0.1, 0.2, 0.3]]), Scale()).tolist() == []


def test_arms_with_different_items_are_refused():
    with pytest.raises(ValueError, match="same items"):
        gains(arm([1]), arm([1, 0]), Scale())
