"""A short pass of the simulation that docs/benchmarks.md reports in full."""

import pytest

from benchmarks.verdicts import simulate


@pytest.mark.parametrize("flaw", [None, "crashes", "invalid", "slow"])
def test_candidate_that_is_no_better_is_seldom_promoted(flaw):
    promoted, _ = simulate(200, proposals=80, flaw=flaw)
    assert promoted <= 0.075  # 2.5%, and three standard errors


def test_large_gain_is_promoted_on_a_fraction_of_the_runs():
    promoted, runs_used = simulate(1000, proposals=20, gain=0.3)
    assert (promoted, runs_used < 0.2) == (1, True)
