import re

import pytest

from evalplane.errors import InvalidInput
from evalplane_server.policies.policy import Policy, combine
from tests.support.raw import SUBJECT, refused


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("autonomie = 1", "no key autonomie; there it takes evidence, autonomy"),
        ("[experiment]\nscroe = 'x'", "no key experiment.scroe"),
        ("guardrails.a = { worse = 1 }", "no key guardrails.NAME.worse; there it takes better"),
        ("autonomy = 'auto'", "the policy's autonomy: Invalid enum value 'auto'"),
        ("experiment.alpha = nan", "experiment.alpha"),
        ("experiment.bounds = [1, 1]", "the lower first"),
        ("experiment.margin = 1", "the margin must be smaller"),
        ("experiment.timeout = 'soon'", '"soon" is no duration'),
        ("budget.runs = 0", "budget.runs"),
        ("evidence = []", "evidence"),
        ("evidence = ['trial']", "trial.outcome"),
        ("experiment.score = 'a'\nguardrails.a = {}", "cannot also be a guardrail"),
        ("a = \n", "not TOML: Invalid value (at line 1"),
        ("a = " + "[" * 5000, "not TOML"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_policy_is_refused_with_its_place(toml, cause):
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        combine(toml)


def test_subject_overrides_its_project_key_by_key():
    project = "protected = ['tools']\n[experiment]\nscore = 'wait'\nbetter = 'lower'\ntrials = 2"

    same_score = combine(project, "experiment.trials = 5")
    other_score = combine(project, "experiment.score = 'correct'")

    assert (same_score.protected, same_score.experiment.trials) == (("tools",), 5)
    assert same_score.experiment.better == "lower"
    assert (other_score.experiment.better, other_score.experiment.trials) == ("higher", 2)


def test_policy_reads_back_from_what_it_prints():
    policy = combine("guardrails.'a b' = {}\nbudget.cost = 2")
    assert combine(policy.to_toml()) == Policy.from_json(policy.to_json()) == policy


def test_server_keeps_policies_apart_and_refuses_a_clash(api):
    api.SetPolicy(subject=SUBJECT, toml="guardrails.correct = {}")
    api.SetPolicy(toml="autonomy = 'review'")

    with refused("INVALID_ARGUMENT", f"together with the keys of {SUBJECT}"):
        api.SetPolicy(toml="experiment.score = 'correct'")

    policy = api.as_role("proposer").GetPolicy(subject=SUBJECT).policy
    assert policy.toml == "guardrails.correct = {}"
    assert 'autonomy = "review"' in policy.effective_toml
    assert "guardrails" not in api.GetPolicy().policy.effective_toml
