import subprocess
import sys

import pytest
from scipy.stats import ttest_1samp

from evalplane_server.stats import Interval, t_interval
from tests.stats.arms import ends


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_t_interval_matches_scipy_at_any_magnitude(unit):
    values = [3, 7, 8, 12, 40]
    interval = t_interval([value * unit for value in values])
    expected = ends(ttest_1samp(values, 0).confidence_interval())
    assert [end / unit for end in ends(interval)] == pytest.approx(expected)


def test_t_interval_needs_two_values():
    assert t_interval([]) is None
    assert t_interval([3]) is None


@pytest.mark.parametrize("value", [0, 0.1])
def test_t_interval_of_equal_values_is_that_value(value):
    assert t_interval([value] * 3) == Interval(value, value)


def test_bounded_scores_and_boundaries_do_not_import_scipy():
    program = (
        "import sys; from evalplane_server import stats;"
        "stats.bounded_interval([0, 1], 0, 1); stats.detectable_gain(100, 0.05, 1);"
        "print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
