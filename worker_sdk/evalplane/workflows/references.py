"""The values in a definition: JSON in which `{{input.a}}` and `{{steps.b.0}}` stand for data."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from evalplane import json_text, limits
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted

_REFERENCE = re.compile(r"\{\{([^{}]*)\}\}")


def check_references(template: Any, earlier_steps: Collection[str]) -> None:
    if isinstance(template, dict | list):
        for inner in template.values() if isinstance(template, dict) else template:
            check_references(inner, earlier_steps)
    elif isinstance(template, str):
        for reference in _REFERENCE.findall(template):
            for path in _alternatives(reference):
                _check_path(path, earlier_steps)


def _check_path(path: list[str], earlier_steps: Collection[str]) -> None:
    match path:
        case ["input", *_]:
            pass
        case ["steps", step, *_]:
            if step not in earlier_steps:
                raise InvalidInput(f"{_shown(path)} names no earlier step")
        case _:
            raise InvalidInput(f"{_shown(path)} must start with input or steps.ID")


def fill(template: Any, input: Any, outputs: Mapping[str, Any]) -> Any:
    """Replace references with copies of their values. A skipped step has no entry in `outputs`."""
    size = 0

    def look_up(reference: str) -> Any:
        nonlocal size
        text = json_text.dump(_first_present(reference, input, outputs), "a reference's value")
        # As it grows, since a short template can name a large value many times.
        size += json_text.size(text)
        if size > limits.PAYLOAD_BYTES:
            raise InvalidInput(f"its references come to over {limits.PAYLOAD_BYTES:,} bytes")
        return json.loads(text)

    def as_text(reference: re.Match[str]) -> str:
        value = look_up(reference[1])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def filled(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: filled(inner) for key, inner in part.items()}
        if isinstance(part, list):
            return [filled(inner) for inner in part]
        if not isinstance(part, str):
            return part
        alone = _REFERENCE.fullmatch(part)
        return look_up(alone[1]) if alone else _REFERENCE.sub(as_text, part)

    return filled(template)


def _first_present(reference: str, input: Any, outputs: Mapping[str, Any]) -> Any:
    *preferred, last = _alternatives(reference)
    for path in preferred:
        try:
            if (value := _follow(path, input, outputs)) is not None:
                return value
        except InvalidInput:
            continue
    return _follow(last, input, outputs)


def _follow(path: list[str], input: Any, outputs: Mapping[str, Any]) -> Any:
    if path[0] == "steps" and path[1] not in outputs:
        return None
    value: Any = {"input": input, "steps": outputs}
    for key in path:
        if isinstance(value, Mapping) and key in value:
            value = value[key]
        elif isinstance(value, list) and re.fullmatch("[0-9]{1,9}", key) and int(key) < len(value):
            value = value[int(key)]
        else:
            raise InvalidInput(f"{_shown(path)} finds nothing at {quoted(key)}")
    return value


def _alternatives(reference: str) -> list[list[str]]:
    return [path.strip().split(".") for path in reference.split("??")]


def _shown(path: list[str]) -> str:
    return f"the reference {quoted('.'.join(path))}"
