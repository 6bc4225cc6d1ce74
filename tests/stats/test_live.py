import math

import numpy as np
import pytest

from benchmarks.trials import simulate
from evalplane_server import stats

OUTCOMES = np.array([1, 1, 1, 0, 0] * 20, float)
ON_CANDIDATE = np.array([1, 0, 0, 0, 0] * 20, bool)


def test_evidence_matches_its_reference_value_however_the_sessions_are_batched():
    whole = stats.Bets().path(OUTCOMES, ON_CANDIDATE, share=0.2).after(100)
    first = stats.Bets().path(OUTCOMES, ON_CANDIDATE, share=0.2).after(37)
    rest = first.path(OUTCOMES[37:], ON_CANDIDATE[37:], share=0.2).after(63)

    assert [whole.evidence, rest.evidence] == pytest.approx([7837.70] * 2, rel=1e-4)


def test_required_gain_takes_more_evidence():
    assert stats.Bets().path(OUTCOMES, ON_CANDIDATE, share=0.2, gain=0.5).after(100).evidence < 2


@pytest.mark.parametrize(("on_candidate", "evidence"), [(100, 0.29921), (60, 3492.83)])
def test_split_check_matches_its_reference_values(on_candidate, evidence):
    found = math.exp(stats.split_log_evidence(on_candidate, 1000, 0.1))
    assert found == pytest.approx(evidence, rel=1e-4)


def test_continuous_checking_seldom_promotes_an_equal_version():
    assert simulate(0, trials=100)[0] <= 0.05
    assert simulate(0.15, trials=20)[0] > 0.9
