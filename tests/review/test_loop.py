import json

import pytest

from evalplane import Client
from evalplane.review import review
from evalplane.v1 import proposals_pb2 as pb
from tests.review.desk import (
    SUBJECT,
    TOPICS,
    fails_in_production,
    fixes_what_it_is_shown,
    items,
)

CANARY = "canary-5f1c"
POLICY = """
evidence = ["experiment", "trial"]
trial = { outcome = "resolved", share = 0.5, window = "1s" }
"""


def visit(app, session, topic):
    knows = topic in app.resolve(SUBJECT, sticky_key=session).content["knows"]
    app.feedback(SUBJECT, sticky_key=session, name="resolved", value=knows, comment=topic)


@pytest.mark.parametrize("role", ["proposer", "admin"])
def test_failures_become_a_live_fix_and_the_model_never_sees_the_holdout(desk, serving, chat, role):
    # The splits are of one size, so that only its split tells the holdout's experiment apart.
    desk.add_items("tickets", [*items(60), *items(60, "holdout", CANARY)])
    desk.set_policy(SUBJECT, POLICY)
    sealed = desk.create_experiment(SUBJECT, dataset="tickets", candidate="live", split="holdout")
    desk.wait_for_experiment(sealed.id, timeout=60)
    chat.answer = fixes_what_it_is_shown

    with (
        Client(api_key=desk.create_key(["app"]).secret) as app,
        Client(api_key=desk.create_key([role]).secret) as reviewer,
    ):
        visit(app, "early", "refund")
        trace_id = fails_in_production(app, "A refund, please")
        proposal = review(reviewer, SUBJECT, model="critic", base_url=chat.base_url).proposal
        updates = desk.watch_proposal(proposal.id, timeout=120)
        next(update for update in updates if update.trial.state == pb.TRIAL_STATE_RUNNING)
        for number in range(100):
            visit(app, f"user-{number}", "refund")
        *_, ended = updates

    assert (ended.state, ended.evidence.holdout_use) == (pb.PROPOSAL_STATE_PROMOTED, 1)
    assert ended.trial.candidate.outcome > ended.trial.baseline.outcome
    assert f"- trace:{trace_id}\n- feedback:early/resolved" in ended.body
    assert json.loads(desk.get_version(SUBJECT).content_json)["knows"] == TOPICS
    sent = json.dumps([request.body for request in chat.requests])
    assert "dev question" in sent
    assert CANARY not in sent
    assert not [event for event in desk.list_audit_events() if "unseal" in event.action]
    run = next(desk.list_runs(sealed.id, unseal=True))
    assert all(CANARY in t for t in (run.item.input_json, run.item.expected_json, run.output_json))
