"""Chat messages, in OpenAI's shape or with the semantic conventions' `parts`, as plain remarks.

Any exporter may have written them, so nothing here trusts their shape.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

CALL, RESULT = "call", "result"


class Remark(NamedTuple):
    role: str
    text: str
    about: str = ""  # the tool or span
    call_id: str = ""


def opened(value: Any) -> Any:
    """The value that JSON text stands for, or else the value itself."""
    try:
        return json.loads(value)
    except (TypeError, ValueError, RecursionError):
        return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def tool_remark(role: str, value: Any, name: Any, call_id: Any) -> Remark:
    # Spans and messages quote and space the same JSON differently.
    text = "" if value is None else as_text(opened(opened(value)))
    return Remark(role, text, as_text(name or ""), as_text(call_id or ""))


def is_chat(value: Any) -> bool:
    match value:
        case [{"role": _}, *_]:
            return True
    return False


def remarks_in(messages: Any, default_role: str) -> Iterator[Remark]:
    for message in _listed(opened(messages)):
        if not isinstance(message, dict) or "role" not in message:
            yield from _parts(default_role, message)
        elif message["role"] == "tool" and "parts" not in message:
            content = "\n".join(part.text for part in _parts(RESULT, message.get("content")))
            yield tool_remark(RESULT, content, message.get("name"), message.get("tool_call_id"))
        else:
            said = message.get("parts") or message.get("content") or message.get("refusal")
            yield from _parts(as_text(message["role"]), said)
            yield from map(_call, _listed(message.get("tool_calls")))


def _parts(role: str, parts: Any) -> Iterator[Remark]:
    for part in _listed(parts):
        match part:
            case {"type": "text", "text": text} | {"type": "text", "content": text}:
                if text:
                    yield Remark(role, as_text(text))
            case {"type": "reasoning", "content": text}:
                yield Remark("reasoning", as_text(text))
            case {"type": "tool_call"}:
                yield _call(part)
            case {"type": "tool_call_response"}:
                response = part.get("response", part.get("result"))
                yield tool_remark(RESULT, response, part.get("name"), part.get("id"))
            case {"type": "blob" | "file" | "uri" | "image_url" | "input_audio" as kind}:
                yield Remark(role, f"[{kind}]")
            case _:
                yield Remark(role, as_text(part))


def _call(call: Any) -> Remark:
    match call:
        case {"function": dict(function)} | dict(function):
            arguments, name = function.get("arguments"), function.get("name")
            return tool_remark(CALL, arguments, name, call.get("id"))
    return Remark(CALL, as_text(call))


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value in (None, "") else [value]
