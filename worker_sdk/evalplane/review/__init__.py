"""The reviewer: a model reads what went wrong, and writes a proposal if its change helps."""

from evalplane.review.budget import Budget, Spent
from evalplane.review.outcome import Ending, Review, Round
from evalplane.review.reviewing import review
from evalplane.review.submitting import submit

__all__ = ["Budget", "Ending", "Review", "Round", "Spent", "review", "submit"]
