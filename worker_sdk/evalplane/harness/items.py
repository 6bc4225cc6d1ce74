"""A dataset item's input, as a user's side of a conversation."""

from evalplane.errors import InvalidInput


def user_turns(item_input: object) -> list[str]:
    turns = item_input.get("turns") if isinstance(item_input, dict) else item_input
    turns = [turns] if isinstance(turns, str) else turns
    if isinstance(turns, list) and turns and all(isinstance(turn, str) for turn in turns):
        return turns
    raise InvalidInput(
        'the item\'s input must be a string, a list of strings or {"turns": [strings]}; '
        "for any other shape, give eval_worker your own run function"
    )
