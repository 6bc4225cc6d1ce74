import numpy as np
import pytest

from evalplane_server.stats import (
    Scale,
    Summary,
    Trials,
    assess,
    bounded_interval,
    summarize,
    t_interval,
)
from tests.stats.arms import INVALID, UNFINISHED, Threw, arm


def test_trials_are_averaged_within_their_item_first():
    summary = summarize(arm([[1, 1, 1], [0, INVALID, INVALID]]), Scale())
    assert (summary.items, summary.mean) == (2, 0.5)
    assert summary.interval == bounded_interval([1, 0], 0, 1)


@pytest.mark.parametrize(("lower_is_better", "mean"), [(False, 2), (True, 4)])
def test_agent_failure_counts_as_the_worst_score(lower_is_better, mean):
    summary = summarize(arm([3, Threw()]), Scale(1, 5, lower_is_better))
    assert (summary.items, summary.invalid, summary.mean) == (2, 0, mean)
    assert summary.mean_after_retries is None


def test_retry_does_not_hide_an_agent_failure():
    summary = summarize(arm([1, Threw(retry=1), Threw(), 1]), Scale())
    assert (summary.mean, summary.mean_after_retries, summary.pass_k) == (0.5, 0.75, (0.5,))


def test_mean_after_retries_is_absent_when_retries_scored_the_worst_too():
    assert summarize(arm([1, Threw(retry=0)]), Scale()).mean_after_retries is None


def test_invalid_runs_are_counted_apart_and_unfinished_runs_not_at_all():
    summary = summarize(arm([1, INVALID, UNFINISHED, UNFINISHED]), Scale())
    assert (summary.items, summary.invalid, summary.mean) == (1, 1, 1)


def test_failure_of_a_run_that_is_still_being_retried_is_not_counted():
    trials = arm([1, UNFINISHED])
    trials.agent_failed[1] = True
    assert summarize(trials, Scale()).mean == 1


def test_arm_without_a_valid_run_has_no_figures():
    assert summarize(arm([INVALID, UNFINISHED]), Scale()) == Summary(
        items=0,
        invalid=1,
        mean=None,
        interval=None,
        pass_k=(),
        mean_after_retries=None,
        out_of_bounds=False,
    )


def test_pass_k_is_over_the_items_with_k_valid_trials():
    trials = arm(
        [[1, 1, 0.9, UNFINISHED], [1, INVALID, INVALID, INVALID], [1, 1, INVALID, INVALID]]
    )
    assert summarize(trials, Scale()).pass_k == pytest.approx(((2 / 3 + 2) / 3, (1 / 3 + 1) / 2, 0))


def test_pass_is_the_low_bound_when_lower_is_better():
    assert summarize(arm([0, 0, 0, 1]), Scale(lower_is_better=True)).pass_k == (0.75,)


def test_rounding_past_a_bound_is_still_on_it():
    summary = summarize(arm([1 + 2e-16, 1]), Scale())
    assert (summary.out_of_bounds, summary.mean, summary.pass_k) == (False, 1, (1,))


def test_mean_stays_inside_its_interval_on_a_bound_that_no_float_holds():
    summary = summarize(arm([[0.1] * 3] * 3), Scale(0, 0.1))
    assert summary.mean == summary.interval.high == 0.1


def test_score_out_of_bounds_gets_a_t_interval_and_no_pass_k():
    summary = summarize(arm([1, 7, 4]), Scale())
    assert (summary.out_of_bounds, summary.pass_k) == (True, ())
    assert summary.interval == t_interval([1, 7, 4])


def test_both_arms_share_the_worst_value_that_either_scored():
    assessment = assess(arm([1, Threw()]), arm([-9, Threw()]), Scale())
    assert (assessment.candidate.mean, assessment.baseline.mean) == (-4, -9)
    assert assessment.candidate.out_of_bounds


def test_failure_is_no_better_than_the_declared_worst_when_out_of_bounds():
    assert summarize(arm([8, Threw()]), Scale()).mean == 4


@pytest.mark.parametrize(("low", "high"), [(1, 1), (1, 0), (0, np.inf), (np.nan, 1)])
def test_scale_without_a_finite_width_is_refused(low, high):
    with pytest.raises(ValueError, match="bounds must be finite"):
        Scale(low, high)


def test_arrays_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="one shape"):
        Trials(np.zeros((2, 3)), np.zeros((2, 1), bool), np.ones((2, 3), bool))
