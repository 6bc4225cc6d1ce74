"""An app's latest calls, as evidence for a check that failed."""

import json
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

_CALLS = 8
_CHARACTERS = 300


class Transcript:
    def __init__(self) -> None:
        self._entries: deque[tuple[str, Future[Any] | None]] = deque(maxlen=_CALLS)

    def add_call(self, method: str, arguments: Mapping[str, Any], reply: Future[Any]) -> None:
        listed = ", ".join(f"{name}={json.dumps(value)}" for name, value in arguments.items())
        self._entries.append((f"{method}({_cut(listed)})", reply))

    def add_event(self, event: str) -> None:
        self._entries.append((f"({event})", None))

    def lines(self) -> list[str]:
        return [text + (_outcome(reply) if reply else "") for text, reply in self._entries.copy()]


def _outcome(reply: Future[Any]) -> str:
    if not reply.done():
        return " has not answered"
    if error := reply.exception():
        return f" failed: {_cut(str(error))}"
    try:
        return f" -> {_cut(json.dumps(reply.result()))}"
    except RecursionError:
        return " -> a value nested too deeply to show"


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}…"
