"""Durations as people type them."""

import re

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600, "d": 86_400, "": 1}


def seconds(duration: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)(ms|[smhd]|)", duration.strip())
    if not match:
        raise InvalidInput(f"{quoted(duration)} is no duration, such as 500ms, 30s, 10m or 2h")
    return float(match[1]) * _UNIT_SECONDS[match[2]]
