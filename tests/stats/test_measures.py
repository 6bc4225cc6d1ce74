import numpy as np

from evalplane_server.stats import Measure, measure


def test_unmeasured_runs_are_left_out():
    values = np.array([np.nan, *range(10), 65, np.nan])
    assert measure(values) == Measure(measured=11, mean=10, median=5, p90=9, total=110)


def test_nothing_measured_is_absent_rather_than_zero():
    assert measure(np.array([np.nan])) is None
    assert measure(np.array([])) is None
    assert measure(np.array([0.0])).measured == 1
