"""Users' text and JSON, as a person can read them. The work is bounded by what is shown."""

import json
import re
from typing import NamedTuple

# Controls, half surrogates, and what reorders or hides text. Joiners stay, for scripts and emoji.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]|\r(?!\n)"
)
_STRING = r'"(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+'
_TOKEN = re.compile(rf'({_STRING})("?)|\[\s*\]|\{{\s*\}}|[\[\]{{}},:]|[^\s\[\]{{}},:"\\]+')
_LITERAL = re.compile(r"\s*|true|false|null|-?[0-9][0-9.eE+-]*")
_DEEPEST_INDENT = 12
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


class Excerpt(NamedTuple):
    text: str
    is_cut: bool = False

    def __str__(self) -> str:
        return self.text + "…" * self.is_cut


def visible(text: str) -> str:
    """Spell out every character that would do something other than show."""
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def clipped(text: str, most: int) -> Excerpt:
    return Excerpt(text[:most], len(text) > most)


def readable(json_text: str, most: int, *, indented: bool = True) -> Excerpt:
    """A string as its text, and other JSON laid out, with its numbers and keys as they were sent.

    A string keeps its quotes if it would pass for another value, or for nothing.
    """
    source = json_text.strip()
    start = source[: (most + 1) * _LONGEST_ESCAPE]
    if source.startswith('"') and (found := _TOKEN.match(start)):
        text = json.loads(f'{found[1]}"')
        return clipped(json.dumps(text) if _LITERAL.fullmatch(text) else text, most)
    pieces, size, depth = [], 0, 0
    for token in _TOKEN.finditer(start):
        piece = token[0]
        if token[1]:
            piece = _string(json.loads(f'{token[1]}"'), _line_break(depth + 1) * indented)
        elif piece == ":":
            piece = ": "
        elif piece == ",":
            piece += _line_break(depth) if indented else " "
        elif indented and piece in ("[", "{"):
            depth += 1
            piece += _line_break(depth)
        elif indented and piece in ("]", "}"):
            depth -= 1
            piece = _line_break(depth) + piece
        pieces.append(piece)
        if (size := size + len(piece)) > most:
            break
    return Excerpt("".join(pieces)[:most], size > most or len(start) < len(source))


def _string(text: str, line_break: str) -> str:
    """A prompt inside an object is read, and compared, line by line."""
    lines = (json.dumps(line, ensure_ascii=False)[1:-1] for line in text.split("\n"))
    return '"' + f"\\n{line_break}".join(lines) + '"'


def _line_break(depth: int) -> str:
    return "\n" + "  " * min(depth, _DEEPEST_INDENT)
