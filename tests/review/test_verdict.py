import pytest

import evalplane
from evalplane.review import Budget
from tests.review.desk import SUBJECT, suggests

GUARDED = 'experiment.score = "s"\nguardrails.rude = { better = "lower" }'
LOWER = 'experiment = { score = "s", better = "lower" }'
HALF = {"s": [1, 1, 1, 1, 0, 0, 0, 0], "rude": [0] * 8}


def as_listed(run):
    """The version lists each score, item by item."""
    position = int(run.item.input["text"].split()[-1])
    scores = {name: values[position] for name, values in run.version.content.items()}
    if scores["s"] == "throws":
        return object()  # no JSON, so the agent has failed, and is not retried
    return evalplane.Result("", {name: v for name, v in scores.items() if v != "missing"})


@pytest.mark.parametrize(
    ("policy", "changes", "objection"),
    [
        (GUARDED, {"s": [1, 1, 1, 1, 1, 0, 0, 0]}, None),
        (GUARDED, {"s": [0, 1, 1, 1, 1, 0, 0, 0]}, "no better"),
        (LOWER, {"s": [1] * 8}, "no better"),
        (LOWER, {"s": [0] * 8}, None),
        (GUARDED, {"s": ["missing", 1, 1, 1, 1, 0, 0, 0]}, "missing runs (1)"),
        (GUARDED, {"s": ["missing", 1, 1, 1, 1, 1, 0, 0]}, None),
        (GUARDED, {"s": ["missing"] * 8}, "no item has the primary score"),
        (GUARDED, {"s": [1] * 8, "rude": [1] + [0] * 7}, '"rude" is worse'),
        (GUARDED, {"s": [1] * 8, "rude": None}, '"rude" was not measured'),
        ('experiment.score = "s"', {"s": [1] * 7 + ["throws"]}, "errors rose from 0 to 1"),
    ],
)
def test_change_is_proposed_only_if_it_helped(desk, chat, review, policy, changes, objection):
    desk.set_policy(SUBJECT, policy)
    desk.create_version(SUBJECT, HALF, live=True)
    chat.script(suggests(changes))

    with desk.eval_worker(subjects=[SUBJECT], run=as_listed):
        found = review(budget=Budget(rounds=1))

    assert (found.proposal is None) == bool(objection)
    assert (objection or "moved by") in found.rounds[0].result
