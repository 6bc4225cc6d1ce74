"""Steps through JSON text of any length, holding little more than one value at a time."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from evalplane import limits
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.item_files.text import ROW_CHARACTERS, row_too_large

# Files joined end to end keep their byte-order marks.
_next_token = re.compile(r"[^ \t\n\ufeff]").search
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")
_ZERO = re.compile(r"[-0.]+([eE].*)?")
# This near the end of what has been read, a token may merely be cut short.
_MARGIN = 16


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quoted(key)} is repeated")
    return members


def _float(text: str) -> float:
    number = float(text)
    if math.isinf(number) or (number == 0 and not _ZERO.fullmatch(text)):
        raise ValueError(f"the number {quoted(text)} is out of range; write it as text")
    return number


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number; write null, or text")


_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_float, parse_constant=_constant
).raw_decode


class JsonScanner:
    def __init__(self, blocks: Iterator[str], file: str) -> None:
        self._blocks = blocks
        self._file = file
        self._text = ""
        self._position = 0
        self._line = 1
        self._line_counted_to = 0

    def line(self) -> int:
        self._line += self._text.count("\n", self._line_counted_to, self._position)
        self._line_counted_to = self._position
        return self._line

    def peek(self) -> str:
        """Move to the next token and return its first character, or "" at the end."""
        while not (token := _next_token(self._text, self._position)):
            self._position = len(self._text)
            if not self._read_more():
                return ""
        self._position = token.start()
        return token[0]

    def value(self) -> Any:
        """Take the value that `peek` has moved to."""
        while True:
            try:
                value, end = _decode(self._text, self._position)
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - _MARGIN or error.msg.startswith("Unterminated")
                if not (cut and self._read_more()):
                    raise self._syntax_error(error) from None
            except ValueError as error:
                raise self.error(str(error)) from None
            except RecursionError:
                raise self.error(
                    f"the row is nested more than {limits.NESTING} levels deep"
                ) from None
            else:
                if end <= len(self._text) - _MARGIN or not self._read_more():
                    self._position = end
                    return value

    def entries(self, closer: str) -> Iterator[None]:
        """Enter the array or object at hand, and stop before each entry for the caller to take."""
        self._position += 1
        if self.peek() != closer:
            yield
            while self.peek() != closer:
                self.take(",", f'"," or "{closer}"')
                if self.peek() == closer:
                    raise self.error(f'not JSON: remove the comma before "{closer}"')
                yield
        self._position += 1

    def take(self, token: str, expected: str) -> None:
        if self.peek() != token:
            raise self.unexpected(expected)
        self._position += 1

    def at_array_of_objects(self) -> bool:
        return self.peek() == "[" and bool(_ARRAY_OF_OBJECTS.match(self._ahead(), self._position))

    def preview(self) -> tuple[Any, bool] | None:
        """The value at hand and whether another follows, unless it is long or malformed."""
        text = self._ahead()
        try:
            value, end = _decode(text, self._position)
        except (ValueError, RecursionError):
            return None
        return value, bool(_next_token(text, end))

    def unexpected(self, expected: str) -> InvalidInput:
        if not self.peek():
            return self.error(f"expected {expected}, but the file ends")
        found = self._text[self._position : self._position + 30].partition("\n")[0]
        return self.error(f"expected {expected}, but found {quoted(found)}")

    def error(self, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._file} line {self.line()}: {cause}")

    def _syntax_error(self, error: json.JSONDecodeError) -> InvalidInput:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if self._text[error.pos : error.pos + 1] == "\n":
            cause = "a string is not closed before the line ends"
        found = self._text[error.pos : error.pos + 30].partition("\n")[0]
        line = self.line() + self._text.count("\n", self._position, error.pos)
        where = f", at {quoted(found)}" if found else ""
        if not _next_token(self._text, error.pos):
            cause = "the file ends before the row does"
        elif line != self.line():
            where += f" on line {line}"
        return self.error(f"not JSON: {cause[0].lower()}{cause[1:]}{where}")

    def _ahead(self) -> str:
        while len(self._text) - self._position < limits.MIB and self._read_more():
            pass
        return self._text

    def _read_more(self) -> bool:
        """Double the text at hand, so that parsing a long value again and again stays linear."""
        held = len(self._text) - self._position
        if held > ROW_CHARACTERS:
            raise row_too_large(f"{self._file} line {self.line()}")
        blocks, added = [], 0
        for block in self._blocks:
            blocks.append(block)
            added += len(block)
            if added > min(held, ROW_CHARACTERS - held):
                break
        if added:
            self.line()
            self._text = "".join([self._text[self._position :], *blocks])
            self._position = self._line_counted_to = 0
        return added > 0
