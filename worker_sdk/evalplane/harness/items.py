"""A dataset item's input, as a user's side of a conversation."""

from typing import Any, TypeAlias

from evalplane.errors import InvalidInput

UserMessage: TypeAlias = str | list[dict[str, Any]]


def user_turns(item_input: object) -> list[UserMessage]:
    turns = item_input.get("turns") if isinstance(item_input, dict) else item_input
    turns = [turns] if _is_message(turns) else turns
    if isinstance(turns, list) and turns and all(map(_is_message, turns)):
        return turns
    raise InvalidInput(
        "the item's input must be a message (a string or a list of content parts), a list of "
        'messages or {"turns": [messages]}; '
        "for any other shape, give eval_worker your own run function"
    )


def _is_message(value: object) -> bool:
    if isinstance(value, list) and value:
        return all(isinstance(part, dict) and "type" in part for part in value)
    return isinstance(value, str)
