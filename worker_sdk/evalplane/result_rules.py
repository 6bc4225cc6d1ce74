"""What makes a run's scores and usage acceptable. The SDK checks early; the server decides."""

import math
from collections.abc import Sequence

from evalplane import limits
from evalplane.errors import InvalidInput
from evalplane.free_text import check_label, quoted
from evalplane.v1.runs_pb2 import Usage

# Sums and squares of anything smaller stay finite in a report.
LARGEST_NUMBER = 1e100


def check_scores(scores: Sequence[tuple[str, float | None]]) -> dict[str, float | None]:
    """Return the values by name, with None for unscored, or raise InvalidInput."""
    if len(scores) > limits.SCORES_PER_RUN:
        raise InvalidInput(
            f"the run has {len(scores):,} scores; the limit is {limits.SCORES_PER_RUN}"
        )
    values: dict[str, float | None] = {}
    for name, value in scores:
        if check_label(name, "the score name") in values:
            raise InvalidInput(f"the score {quoted(name)} is given twice")
        if value and not abs(value) <= LARGEST_NUMBER:
            shown = "NaN" if math.isnan(value) else value
            raise InvalidInput(
                f"the score {quoted(name)} is {shown}; it must be a finite number within ±1e100"
            )
        values[name] = value
    return values


def check_usage(usage: Usage) -> None:
    for field, value in usage.ListFields():
        if not 0 <= value <= LARGEST_NUMBER:
            raise InvalidInput(f"the usage's {field.name} is {value}; it must be finite, 0 or more")
