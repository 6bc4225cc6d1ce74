"""Checks a revised workflow before any run is spent on it."""

import contextlib
import json
from collections.abc import Iterable

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.workflows.definition import parse_definition

_KINDS = ("tool", "model", "agent")
_FORMAT = """
The configuration is a workflow, whose "steps" run in order; "output" is optional. A step has an \
"id" and one of "tool", "model" and "agent", and may have "input" (for a tool, an object of its \
arguments), "when", "retries" and "parse_json". In a text, {{input.KEY}} and {{steps.ID}} stand \
for the workflow's input and an earlier step's output. A step can call only the functions that the \
live steps call"""


class DefinitionCheck:
    """The app's functions are unknown here, so a revision gets the live ones and `allowed`."""

    def __init__(self, subject: str, content: object, allowed: Iterable[str]) -> None:
        self._allowed = list(allowed)
        self._functions: dict[str, dict[str, type]] = {kind: {} for kind in _KINDS}
        steps = content.get("steps") if isinstance(content, dict) else None
        for step in steps if isinstance(steps, list) else ():
            for kind in _KINDS:
                if isinstance(step, dict) and isinstance(step.get(kind), str):
                    self._functions[kind][step[kind]] = object  # never called
        for function in self._allowed:
            kind, _, name = function.partition(":")
            if kind not in _KINDS or not name:
                raise InvalidInput(
                    f"{quoted(function)} must be tool:NAME, model:NAME or agent:NAME"
                )
            self._functions[kind][name] = object
        # Other content is for another engine. An agent's may be faulty, and so in need of review.
        is_agent_made = "/" in subject and any(self._functions.values())
        self._applies = subject.startswith("workflow:") and (is_agent_made or self._parses(content))

    @property
    def notes(self) -> str:
        """For the model's instructions."""
        more = f", and {json.dumps(self._allowed)}" if self._allowed else ""
        return f"{_FORMAT}{more}.\n" if self._applies else ""

    def check(self, candidate: object) -> None:
        if self._applies:
            parse_definition(candidate, self._functions)

    def _parses(self, content: object) -> bool:
        with contextlib.suppress(InvalidInput):
            parse_definition(content, self._functions)
            return True
        return False
