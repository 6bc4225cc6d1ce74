"""What a run function returns, and its checked form on the wire."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, SupportsFloat, TypeAlias

from evalplane import result_rules
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted, storable
from evalplane.v1 import runs_pb2
from evalplane.v1.leases_pb2 import RunResult


@dataclass(frozen=True)
class Score:
    """A score with the grader's reasons. A value of None is unscored, which is not zero."""

    value: SupportsFloat | None
    comment: str = ""


@dataclass(frozen=True)
class Usage:
    """Leave out what was not measured."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: SupportsFloat | None = None


Scores: TypeAlias = Mapping[str, SupportsFloat | Score | None] | SupportsFloat | Score | None


@dataclass(slots=True)
class Result:
    output: Any
    scores: Scores = None
    usage: Usage | Mapping[str, Any] | None = None


def add_scores(result: RunResult, *given: object) -> None:
    """Add the user's scores, or raise InvalidInput."""
    values: list[tuple[str, float | None]] = []
    comments = {}
    for scores in given:
        if scores is None:
            continue
        named = scores if isinstance(scores, (dict, Mapping)) else {"score": scores}
        for name, score in named.items():
            if not isinstance(name, str):
                raise InvalidInput(f"a score's name must be a string, not {type(name).__name__}")
            if isinstance(score, Score):
                comments[name], score = storable(str(score.comment or "")), score.value
            values.append((name, None if score is None else _number(score, "the score", name)))
    for name, value in result_rules.check_scores(values).items():
        result.scores.add(name=name, value=value, comment=comments.get(name))


def checked_usage(usage: object) -> runs_pb2.Usage:
    """Return the user's usage as a message, or raise InvalidInput."""
    fields = vars(usage) if isinstance(usage, Usage) else usage
    if not isinstance(fields, Mapping):
        raise InvalidInput(f"the usage must be a Usage or a dict, not {type(usage).__name__}")
    message = runs_pb2.Usage()
    for name, value in fields.items():
        if name not in Usage.__match_args__:
            raise InvalidInput(
                f"the usage has no field {quoted(str(name))}; "
                f"its fields are {', '.join(Usage.__match_args__)}"
            )
        if value is None:
            continue
        number = _number(value, "the usage's", name)
        if name == "cost_usd":
            message.cost_usd = number
        elif number.is_integer() and 0 <= number < 2**63:
            setattr(message, name, int(number))
        else:
            raise InvalidInput(f"the usage's {name} is {number:g}; it must be a count, 0 or more")
    result_rules.check_usage(message)
    return message


def _number(value: Any, what: str, name: str) -> float:
    # float() would also read "0.5", and a judge's unparsed reply must not pass for a score.
    if isinstance(value, (str, bytes)) or not hasattr(value, "__float__"):
        raise InvalidInput(
            f"{what} {quoted(name)} must be a bool, a number or None, not {type(value).__name__}"
        )
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(f"{what} {quoted(name)} is not a usable number: {error}") from None
