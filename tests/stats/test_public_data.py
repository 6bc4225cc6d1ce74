import json

import pytest

from evalplane_server.stats import Finding, Scale, assess, gains, z_statistic
from tests.stats.arms import arm, ends


def rows(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def gsm8k(public_data):
    problems = rows(public_data / "gsm8k_model_solutions.jsonl")
    return lambda model: arm(problem[model]["is_correct"] for problem in problems)


@pytest.fixture(scope="module")
def tau_bench(public_data):
    runs = rows(public_data / "tau_bench_airline_gpt4o.jsonl")
    rewards = {(run["task_id"], run["trial"]): run["reward"] for run in runs}
    tasks = sorted({task for task, _ in rewards})
    return lambda *trials: arm([rewards[task, trial] for trial in trials] for task in tasks)


@pytest.mark.parametrize(
    ("model", "correct", "interval"),
    [
        ("6b_finetuning", 286, (0.19543, 0.23988)),
        ("175b_finetuning", 458, (0.32202, 0.37334)),
        ("6b_verification", 515, (0.36447, 0.41706)),
        ("175b_verification", 742, (0.53563, 0.58910)),
    ],
)
def test_gsm8k_accuracies(gsm8k, model, correct, interval):
    summary = assess(gsm8k(model), None, Scale()).candidate
    assert (summary.items, summary.mean) == (1319, pytest.approx(correct / 1319))
    assert ends(summary.interval) == pytest.approx(interval, abs=1e-4)


def test_gsm8k_verifier_beats_the_larger_model(gsm8k):
    arms = gsm8k("6b_verification"), gsm8k("175b_finetuning")
    result = assess(*arms, Scale()).comparison
    assert (result.wins, result.losses, result.finding) == (209, 152, Finding.BETTER)
    assert result.difference == pytest.approx(0.04321, abs=1e-4)
    assert ends(result.interval) == pytest.approx((0.01505, 0.07146), abs=1e-4)
    assert z_statistic(gains(*arms, Scale()).observed, 0, -1, 1) == pytest.approx(3, abs=1e-4)


def test_tau_bench_reliability(tau_bench):
    summary = assess(tau_bench(0, 1, 2, 3), None, Scale()).candidate
    assert summary.pass_k == pytest.approx((0.420, 0.273, 0.220, 0.200), abs=5e-4)
    assert ends(summary.interval) == pytest.approx((0.32534, 0.52549), abs=1e-4)


def test_tau_bench_agent_is_no_better_than_itself(tau_bench):
    result = assess(tau_bench(2, 3), tau_bench(0, 1), Scale()).comparison
    assert (result.difference, result.finding) == (pytest.approx(-0.02), Finding.UNCLEAR)
    assert ends(result.interval) == pytest.approx((-0.10572, 0.08227), abs=1e-4)
