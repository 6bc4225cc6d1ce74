from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane_server.stats import Finding, Scale, Trials, assess, t_interval
from tests.stats.arms import INVALID, UNFINISHED, Threw, arm, ends

# 12 wins, 4 losses and 34 ties: only just better.
AHEAD = [1] * 12 + [0] * 4 + [1] * 34
BEHIND = [0] * 12 + [1] * 4 + [1] * 34

runs = st.sampled_from([0, 0.1, 0.7, 1, INVALID, UNFINISHED, Threw(), Threw(retry=1)])
trials = st.lists(runs, min_size=3, max_size=3)
paired_items = st.lists(st.tuples(trials, trials), min_size=1, max_size=15)


def compare(candidate, baseline, **scale):
    return assess(arm(candidate), arm(baseline), Scale(**scale)).comparison


def test_without_a_baseline_there_is_no_comparison():
    assessment = assess(arm([1, 0]), None, Scale())
    assert assessment.candidate.mean == 0.5
    assert (assessment.baseline, assessment.comparison) == (None, None)


@pytest.mark.parametrize(
    ("lower_is_better", "wins", "losses", "finding"),
    [(False, 12, 4, Finding.BETTER), (True, 4, 12, Finding.WORSE)],
)
def test_direction_changes_the_finding_but_not_the_difference(
    lower_is_better, wins, losses, finding
):
    result = compare(AHEAD, BEHIND, lower_is_better=lower_is_better)
    assert (result.wins, result.losses, result.ties, result.finding) == (wins, losses, 34, finding)
    assert result.difference == pytest.approx(0.16)
    assert ends(result.interval) == pytest.approx((0.00349, 0.31498), abs=1e-4)


def test_interval_across_zero_is_unclear():
    assert compare(AHEAD[1:], BEHIND[1:]).finding is Finding.UNCLEAR


@pytest.mark.parametrize(
    ("candidate", "baseline"), [(INVALID, 1), (0, INVALID), (INVALID, INVALID)]
)
def test_missing_run_that_could_be_a_loss_holds_back_a_narrow_lead(candidate, baseline):
    result = compare([*AHEAD, candidate], [*BEHIND, baseline])
    assert (result.pairs, result.missing_pairs) == (50, 1)
    assert result.finding is Finding.UNCLEAR_MISSING


def test_missing_trials_of_complete_pairs_hold_back_a_lead_too():
    result = compare([[run, INVALID] for run in AHEAD], [[run, run] for run in BEHIND])
    assert (result.missing_pairs, result.finding) == (0, Finding.UNCLEAR_MISSING)


def test_wide_lead_survives_a_missing_run():
    assert compare([1] * 20 + [INVALID], [0] * 21).finding is Finding.BETTER


def test_only_observed_pairs_can_make_a_candidate_worse():
    assert compare([1] * 5 + [INVALID] * 50, [1] * 55).finding is Finding.UNCLEAR
    assert compare(BEHIND + [INVALID] * 50, AHEAD + [0] * 50).finding is Finding.WORSE


def test_unfinished_runs_are_not_missing():
    candidate = [[run, UNFINISHED] for run in [*AHEAD, UNFINISHED, INVALID]]
    baseline = [[run, UNFINISHED] for run in [*BEHIND, 1, UNFINISHED]]
    assert compare(candidate, baseline) == compare(AHEAD, BEHIND)


def test_candidate_that_crashes_is_worse_even_if_retries_pass():
    assert compare([Threw(retry=1)] * 10, [1] * 10).finding is Finding.WORSE


def test_same_scores_in_another_order_tie():
    result = compare([[0.1, 0.2, 0.3]], [[0.3, 0.2, 0.1]], lower_is_better=True)
    assert (result.ties, str(result.difference)) == (1, "0.0")


def test_win_and_loss_of_a_third_cancel_exactly():
    assert compare([[1, 1, 1], [0, 0, 0]], [[1, 1, 0], [1, 0, 0]]).difference == 0


def test_huge_score_on_one_item_does_not_blur_the_others():
    assert compare([1e15, 2], [1e15, 1]).wins == 1


def test_score_out_of_bounds_is_compared_by_a_t_interval():
    result = compare([10, 12, 11], [1, 0, 1])
    assert (result.interval, result.finding) == (t_interval([9, 12, 10]), Finding.BETTER)


def test_one_pair_out_of_bounds_has_a_difference_but_no_interval():
    result = compare([10], [1])
    assert (result.difference, result.interval, result.finding) == (9, None, Finding.UNCLEAR)


def test_no_pairs_give_no_difference():
    result = compare([1, INVALID], [INVALID, 1])
    assert (result.pairs, result.missing_pairs) == (0, 2)
    assert (result.difference, result.interval, result.finding) == (None, None, Finding.UNCLEAR)


def test_no_items_give_no_figures():
    empty = Trials(np.zeros((0, 1)), np.zeros((0, 1), bool), np.zeros((0, 1), bool))
    assessment = assess(empty, empty, Scale())
    assert (assessment.candidate.mean, assessment.comparison.difference) == (None, None)


@given(paired_items)
def test_swapping_the_arms_mirrors_the_comparison(items):
    first, second = zip(*items, strict=True)
    forward, backward = compare(first, second), compare(second, first)
    assert (forward.wins, forward.ties) == (backward.losses, backward.ties)
    assert forward.missing_pairs == backward.missing_pairs
    if forward.pairs:
        assert forward.interval.low <= forward.difference <= forward.interval.high
        assert forward.interval.low == pytest.approx(-backward.interval.high)


@given(paired_items)
def test_negated_score_where_lower_is_better_gets_the_same_finding(items):
    arms = [arm(side) for side in zip(*items, strict=True)]
    negated = [replace(side, values=-side.values) for side in arms]
    plain = assess(*arms, Scale()).comparison
    mirrored = assess(*negated, Scale(-1, 0, lower_is_better=True)).comparison
    assert replace(mirrored, difference=plain.difference, interval=plain.interval) == plain
