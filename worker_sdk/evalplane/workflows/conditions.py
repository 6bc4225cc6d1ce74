"""A step's `when`: a value, which holds unless it is empty, or `{"OPERATOR": [OPERANDS]}`."""

import operator
from collections.abc import Callable
from typing import Any

from evalplane.errors import InvalidInput

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "equals": operator.eq,
    "less_than": operator.lt,
    "greater_than": operator.gt,
    "contains": operator.contains,
}
_COMBINATIONS = {"all": all, "any": any}


def check_condition(condition: Any) -> None:
    operation = isinstance(condition, dict) and len(condition) == 1
    match condition:
        case bool():
            pass
        case str(text) if text.startswith("{{") and text.endswith("}}") and text.count("{{") == 1:
            pass
        case {"not": inner} if operation:
            check_condition(inner)
        case {"all": list(inners)} | {"any": list(inners)} if operation:
            for inner in inners:
                check_condition(inner)
        case dict() if operation and any(_is_pair(condition.get(name)) for name in _COMPARISONS):
            pass
        case _:
            raise InvalidInput(
                'a condition is a reference, {"not": C}, {"all": [C, …]}, {"any": [C, …]} or '
                f'{{"OPERATOR": [A, B]}} with one of {", ".join(_COMPARISONS)}'
            )


def _is_pair(operands: Any) -> bool:
    return isinstance(operands, list) and len(operands) == 2


def holds(condition: Any, fill: Callable[[Any], Any]) -> bool:
    """Operands are filled in last, so that data is never read as a condition."""
    if not isinstance(condition, dict):
        return bool(fill(condition))
    ((name, operands),) = condition.items()
    if name == "not":
        return not holds(operands, fill)
    if name in _COMBINATIONS:
        return _COMBINATIONS[name](holds(inner, fill) for inner in operands)
    return bool(_COMPARISONS[name](*fill(operands)))
