"""A live trial to resolve in. Its split is random: 40 keys all miss an arm once in 10^12."""

import uuid

from evalplane.v1.proposals_pb2 import TRIAL_STATE_RUNNING
from tests.resolving.waiting import SUBJECT

BASE, CANDIDATE = f"{SUBJECT}@1", f"{SUBJECT}@2"
POLICY = """
evidence = ["trial"]

[trial]
outcome = "resolved"
share = 0.5
window = "{window}"
alpha = 0.001
"""


def start_trial(plane, window="1h"):
    plane.create_version(SUBJECT, {"tone": "curt"}, live=True)
    plane.set_policy(SUBJECT, POLICY.format(window=window))
    proposal = plane.propose(SUBJECT, changes={"tone": "kind"}, title="Be kind")
    updates = plane.watch_proposal(proposal.id)
    return next(update for update in updates if update.trial.state == TRIAL_STATE_RUNNING)


def version(plane, key):
    return plane.resolve(SUBJECT, sticky_key=key).version_id


def on_candidate(plane):
    """A new session that has the candidate."""
    return next(
        key for key in (uuid.uuid4() for _ in range(40)) if version(plane, key) == CANDIDATE
    )
