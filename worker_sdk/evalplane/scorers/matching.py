"""Scorers that compare JSON values. In both, 1 equals 1.0, and true equals neither."""

import contextlib
import json
import re

from evalplane.errors import InvalidInput
from evalplane.worker import current_run

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def exact(output: object, expected: object) -> bool:
    """Whether the two are the same value. White space around a whole text does not count."""
    return _matches_whole(output, expected, extra_keys=False)


def json_subset(output: object, expected: object) -> bool:
    """As `exact`, but the output's objects may have more keys. The output may be JSON text."""
    if isinstance(output, str) and not isinstance(expected, str):
        with contextlib.suppress(ValueError, RecursionError):
            output = parse_json_reply(output)
    return _matches_whole(output, expected, extra_keys=True)


def parse_json_reply(text: str) -> object:
    """Parse a text that is JSON and nothing else, but for the code fence that models like."""
    fenced = _FENCED.fullmatch(text.strip())
    return json.loads(fenced[1] if fenced else text)


def _matches_whole(output: object, expected: object, *, extra_keys: bool) -> bool:
    if expected is None and (run := current_run()) and not run.item.has_expected:
        raise InvalidInput("the item has no expected value to compare the output with")
    if isinstance(output, str) and isinstance(expected, str):
        return output.strip() == expected.strip()
    return _matches(output, expected, extra_keys=extra_keys)


def _matches(output: object, expected: object, *, extra_keys: bool) -> bool:
    if isinstance(output, dict) and isinstance(expected, dict):
        return (extra_keys or len(output) == len(expected)) and all(
            key in output and _matches(output[key], value, extra_keys=extra_keys)
            for key, value in expected.items()
        )
    if isinstance(output, list | tuple) and isinstance(expected, list | tuple):
        return len(output) == len(expected) and all(
            _matches(*pair, extra_keys=extra_keys) for pair in zip(output, expected, strict=True)
        )
    return isinstance(output, bool) == isinstance(expected, bool) and output == expected
