"""What a review gives back."""

from dataclasses import dataclass, field
from enum import StrEnum

from evalplane.review.budget import Spent
from evalplane.review.suggestion import Suggestion
from evalplane.v1.proposals_pb2 import Proposal


class Ending(StrEnum):
    HELPED = "helped"
    NOTHING_TO_FIX = "nothing_to_fix"
    NO_HELP = "no_help"


@dataclass(frozen=True)
class Round:
    suggestion: Suggestion
    experiment_id: int
    helped: bool
    result: str


@dataclass
class Review:
    subject: str
    base_version_id: str
    model: str
    ending: Ending = Ending.NO_HELP
    reason: str = ""
    failures: list[str] = field(default_factory=list)  # the ids of those that were read
    rounds: list[Round] = field(default_factory=list)
    spent: Spent = field(default_factory=Spent)
    proposal: Proposal | None = None
