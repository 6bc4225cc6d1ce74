"""Turns the round that helped into a proposal."""

from evalplane.client import Client
from evalplane.errors import WrongState
from evalplane.review.outcome import Ending, Review
from evalplane.v1.proposals_pb2 import Proposal


def submit(
    plane: Client, review: Review, *, hold: bool = False, pool: str | None = None
) -> Proposal:
    """For a review that was made with `propose=False`."""
    if review.ending != Ending.HELPED:
        raise WrongState(f"there is nothing to propose: {review.reason}")
    suggestion = review.rounds[-1].suggestion
    return plane.propose(
        review.subject,
        candidate=suggestion.candidate,
        title=suggestion.title,
        body=_body(review),
        base_version_id=review.base_version_id,
        hold=hold,
        pool=pool,
    )


def _body(review: Review) -> str:
    last = review.rounds[-1]
    cited = [f"- {id}" for id in last.suggestion.addresses]
    lines = [
        f"Written by the reviewer, with the model {review.model}, in round {len(review.rounds)}.",
        f"In experiment {last.experiment_id}, against {review.base_version_id}: {last.result}.",
        "The model saw failures on those items, so the figures flatter the change.",
        "It addresses these failures:"
        if cited
        else "The model cited no failure that it was shown.",
        *cited,
    ]
    # Last and on one line, so that it cannot pass for the reviewer's own statements.
    if reason := " ".join(last.suggestion.reason.split()):
        lines.append(f"The model's reason, unchecked: {reason}")
    return "\n".join(lines)
