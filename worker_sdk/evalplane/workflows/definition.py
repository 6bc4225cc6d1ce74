"""A JSON definition, checked. An agent may have written it, so it is data and nothing more."""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.worker.partials import bound_keywords
from evalplane.workflows.conditions import check_condition
from evalplane.workflows.references import check_references

MOST_BYTES = 256 * 1024
MOST_STEPS = 100
MOST_RETRIES = 5
LONGEST_PAUSE_SECONDS = 60

Functions = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Step:
    id: str
    kind: str
    function: Callable[..., Any]
    input: Any
    when: Any
    retries: int
    backoff: float
    parse_json: bool


@dataclass(frozen=True)
class Definition:
    steps: list[Step]
    output: Any


def parse_definition(definition: object, functions: Mapping[str, Functions]) -> Definition:
    """`functions` has what the caller allows, by kind of step. Raises InvalidInput."""
    text = json_text.dump(definition, "the definition")
    if json_text.size(text) > MOST_BYTES:
        raise InvalidInput(f"the definition is larger than {MOST_BYTES:,} bytes")
    with _place("the definition"):
        fields = _object(json.loads(text), ("description", "steps", "output"))
        listed = fields.get("steps")
        if not isinstance(listed, list) or not 1 <= len(listed) <= MOST_STEPS:
            raise InvalidInput(f'"steps" must be a list of 1 to {MOST_STEPS} steps')
    steps: dict[str, Step] = {}
    for position, written in enumerate(listed, 1):
        name = written.get("id") if isinstance(written, dict) else None
        with _place(f"step {quoted(name) if isinstance(name, str) else position}"):
            step = _step(written, functions, steps)
        steps[step.id] = step
    output = fields.get("output", "{{steps." + step.id + "}}")
    with _place("the output"):
        check_references(output, steps)
    return Definition(list(steps.values()), output)


def _step(written: Any, functions: Mapping[str, Functions], earlier: Collection[str]) -> Step:
    keys = ("id", *functions, "description", "input", "when", "retries", "backoff", "parse_json")
    fields = _object(written, keys)
    name = fields.get("id")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise InvalidInput('"id" must be 1 to 64 letters, digits, _ or -')
    if name in earlier:
        raise InvalidInput("an earlier step has the same id")
    kinds = [kind for kind in functions if kind in fields]
    if len(kinds) != 1:
        raise InvalidInput(f"it needs exactly one of {', '.join(functions)}")
    (kind,) = kinds
    wanted, allowed = fields[kind], functions[kind]
    if not isinstance(wanted, str) or wanted not in allowed:
        known = f"the {kind}s are {', '.join(allowed)}" if allowed else f"no {kind} was given"
        raise InvalidInput(f"there is no {kind} {quoted(str(wanted))}; {known}")
    step = Step(
        id=name,
        kind=kind,
        function=allowed[wanted],
        input=fields.get("input", {} if kind == "tool" else "{{input}}"),
        when=fields.get("when", True),
        retries=fields.get("retries", 0),
        backoff=fields.get("backoff", 0.5),
        parse_json=fields.get("parse_json", False),
    )
    if kind == "tool" and not isinstance(step.input, dict):
        raise InvalidInput('a tool\'s "input" must be an object of its arguments')
    if kind == "tool" and (taken := bound_keywords(step.function) & step.input.keys()):
        raise InvalidInput(f"the app sets {quoted(min(taken))} of this tool; leave it out")
    if type(step.retries) is not int or not 0 <= step.retries <= MOST_RETRIES:
        raise InvalidInput(f'"retries" must be a whole number from 0 to {MOST_RETRIES}')
    if type(step.backoff) not in (int, float) or not 0 <= step.backoff <= LONGEST_PAUSE_SECONDS:
        raise InvalidInput(f'"backoff" must be from 0 to {LONGEST_PAUSE_SECONDS} seconds')
    if type(step.parse_json) is not bool:
        raise InvalidInput('"parse_json" must be true or false')
    check_condition(step.when)
    check_references([step.input, step.when], earlier)
    return step


def _object(value: Any, keys: Collection[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput("it must be an object")
    for key in value:
        if key not in keys:
            raise InvalidInput(f"it has no key {quoted(key)}; it takes {', '.join(keys)}")
    return value


@contextlib.contextmanager
def _place(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None
