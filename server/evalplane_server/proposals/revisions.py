"""Ties a person's consent to the proposal as they read it."""

import hashlib
import json

from evalplane.errors import WrongState
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.proposals.dossier import state_word


def stamped(proposal: pb.Proposal) -> pb.Proposal:
    """Set its revision, from nothing but what the message shows, so that it cannot leak."""
    read = [
        proposal.base_version_id,
        proposal.candidate_version_id,
        proposal.state,
        proposal.hold,
        proposal.evidence.experiment_id,
        [(look.items, look.z) for look in proposal.evidence.looks],
        [(gate.name, gate.outcome) for gate in proposal.gates],
    ]
    proposal.revision = hashlib.sha256(json.dumps(read).encode()).hexdigest()[:12]
    return proposal


def require(proposal: pb.Proposal, revision: str) -> None:
    # Nothing more is done to a promoted one, so a call whose answer was lost can be repeated.
    if proposal.state != pb.PROPOSAL_STATE_PROMOTED and stamped(proposal).revision != revision:
        raise WrongState(
            f"proposal {proposal.id} has changed since you read it, so nothing was done; read it "
            f"again: it is {state_word(proposal.state)}, for {proposal.candidate_version_id}"
        )
