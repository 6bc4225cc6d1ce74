"""Scorers: plain callables of `(output, expected)`, to use as `grade` or inside one."""

from evalplane.scorers.judging import ModelJudge, UnreadableVerdict
from evalplane.scorers.matching import exact, json_subset
from evalplane.scorers.numbers import numeric

__all__ = ["ModelJudge", "UnreadableVerdict", "exact", "json_subset", "numeric"]
