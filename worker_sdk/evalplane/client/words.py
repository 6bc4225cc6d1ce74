"""The contract's enums as the words that people type and read: `SPLIT_DEV` is `dev`."""

from functools import cache
from typing import Any

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted


@cache
def _words(descriptor: Any) -> dict[int, str]:
    prefix = descriptor.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {
        value.number: value.name.removeprefix(prefix).lower()
        for value in descriptor.values
        if value.number
    }


def word_for(descriptor: Any, number: int) -> str:
    """Name an enum's value, which may be one that only a newer server knows."""
    return _words(descriptor).get(number, "unspecified")


def value_for(descriptor: Any, word: str | None, what: str) -> Any:
    """Return the enum's value for `word`; for None, the one that leaves it to the server."""
    if word is None:
        return 0
    numbers = {known: number for number, known in _words(descriptor).items()}
    if word not in numbers:
        raise InvalidInput(f"the {what} {quoted(str(word))} must be one of {', '.join(numbers)}")
    return numbers[word]
