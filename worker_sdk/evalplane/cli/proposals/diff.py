"""A proposal's changes as lines of a diff."""

import json
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from evalplane.cli.terminal import printable
from evalplane.free_text import quoted
from evalplane.v1.proposals_pb2 import FieldChange

_CONTEXT_LINES = 2
_ONE_LINE_CHARACTERS = 76


def diff_lines(changes: Iterable[FieldChange], width: int) -> Iterator[str]:
    """Printable lines that fit `width`. A longer one is folded, and keeps its sign."""
    for change in changes:
        path = ".".join(key if key.isidentifier() else quoted(key) for key in change.path)
        yield f"@@ {path or 'the whole content'} @@"
        for sign, line in _signed(*_sides(change)):
            yield from (f"{sign} {piece}" for piece in folded(line, width - 2))


def folded(line: str, width: int) -> Iterator[str]:
    """Break after a space where there is one. Unlike textwrap, this drops no character."""
    text, start, width = printable(line), 0, max(width, 1)
    while len(text) - start > width:
        end = text.rfind(" ", start, start + width) + 1 or start + width
        yield text[start:end]
        start = end
    yield text[start:]


def _sides(change: FieldChange) -> list[list[str]]:
    texts = (change.before_json, change.after_json)
    values = [json.loads(text) for text in texts if text]
    if all(isinstance(value, str) for value in values) and any("\n" in text for text in values):
        return [json.loads(text).split("\n") if text else [] for text in texts]
    is_short = all(len(text) <= _ONE_LINE_CHARACTERS for text in texts)
    write = json.JSONEncoder(indent=None if is_short else 2, ensure_ascii=False).encode
    return [write(json.loads(text)).split("\n") if text else [] for text in texts]


def _signed(before: list[str], after: list[str]) -> Iterator[tuple[str, str]]:
    shown_to = 0
    for hunk in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_LINES):
        for kind, start, end, after_start, after_end in hunk:
            if start > shown_to:
                yield " ", "…"
            yield from ((" " if kind == "equal" else "-", line) for line in before[start:end])
            if kind != "equal":
                yield from (("+", line) for line in after[after_start:after_end])
            shown_to = end
    if shown_to < len(before):
        yield " ", "…"
