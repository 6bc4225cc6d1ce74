"""What differs between two texts, at a bounded cost: difflib's is cubic on repetitive text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from evalplane.v1.proposals_pb2 import FieldChange
from evalplane_server.console.text import clipped, readable

MOST_COMPARED = 4000  # words or lines between the first difference and the last
_CONTEXT_LINES = 3
_CONTEXT_CHARACTERS = 200
_LEAST_SHARED = 0.4  # below this, marking words only makes noise
_CHARACTERS_READ = 1_000_000
_CHARACTERS_SHOWN = 300_000
_ONE_LINE_CHARACTERS = 100
_LINE_CHARACTERS = 20_000
_MARKUP_CHARACTERS = 50
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)


class Piece(NamedTuple):
    text: str
    differs: bool = False


_REST = Piece("…")


class Line(NamedTuple):
    sign: str  # "-", "+", " ", or "…" for unchanged lines that are left out
    pieces: list[Piece]


class FieldDiff(NamedTuple):
    path: Sequence[str]
    lines: list[Line]
    is_cut: bool


def shared(before: Sequence[str], after: Sequence[str]) -> list[tuple[int, int]]:
    """The places of a common subsequence: a longest one, unless too much lies between the ends."""
    head = _common_start(before, after)
    tail = _common_start(before[head:][::-1], after[head:][::-1])
    old, new = before[head : len(before) - tail], after[head : len(after) - tail]
    middle = _longest_common(old, new) if max(len(old), len(new)) <= MOST_COMPARED else []
    return [
        *((n, n) for n in range(head)),
        *((head + i, head + j) for i, j in middle),
        *((len(before) - n, len(after) - n) for n in range(tail, 0, -1)),
    ]


def _common_start(old: Sequence[str], new: Sequence[str]) -> int:
    shortest = min(len(old), len(new))
    return next((n for n in range(shortest) if old[n] != new[n]), shortest)


def _longest_common(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The usual table, a row per integer: bit i is clear where `old[i]` lengthens the match."""
    places: defaultdict[str, int] = defaultdict(int)
    for i, element in enumerate(old):
        places[element] |= 1 << i
    rows = [full := (1 << len(old)) - 1]
    for element in new:
        matches = rows[-1] & places[element]
        rows.append(((rows[-1] + matches) | (rows[-1] - matches)) & full)
    pairs, i, j = [], len(old), len(new)
    while i and j:
        if old[i - 1] == new[j - 1]:
            i, j = i - 1, j - 1
            pairs.append((i, j))
        elif rows[j] >> (i - 1) & 1:
            i -= 1
        else:
            j -= 1
    return pairs[::-1]


def by_words(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Each text, with the words that the other lacks marked."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    pairs = shared(old, new)
    in_common = sum(len(old[i].strip()) for i, _ in pairs)
    sizes = [sum(len(word.strip()) for word in words) for words in (old, new)]
    if in_common < min(*sizes, _LEAST_SHARED * sum(sizes) / 2) or not in_common:
        return [Piece(before)], [Piece(after)]
    return _marked(old, {i for i, _ in pairs}), _marked(new, {j for _, j in pairs})


def _marked(words: list[str], kept: set[int]) -> list[Piece]:
    def differs(place: int) -> bool:
        is_gap = words[place] == " " and 0 < place < len(words) - 1
        return place not in kept or (is_gap and not {place - 1, place + 1} & kept)

    runs = groupby(range(len(words)), differs)
    return [Piece("".join(words[place] for place in run), flag) for flag, run in runs]


def by_fields(changes: Sequence[FieldChange]) -> list[FieldDiff]:
    """Every change gets its share of the page, so that a long one cannot hide another."""
    diffs: dict[int, FieldDiff] = {}
    to_read, to_show = _CHARACTERS_READ, _CHARACTERS_SHOWN
    # The short ones go first, and leave what they do not need.
    for place in sorted(range(len(changes)), key=lambda place: changes[place].ByteSize()):
        change, sharers = changes[place], len(changes) - len(diffs)
        diffs[place] = diff = _field_diff(change, to_read // sharers, to_show // sharers)
        to_read -= min(change.ByteSize(), to_read // sharers)
        to_show -= min(sum(map(_size, diff.lines)), to_show // sharers)
    return [diffs[place] for place in range(len(changes))]


def _field_diff(change: FieldChange, to_read: int, to_show: int) -> FieldDiff:
    sides = (change.before_json, change.after_json)
    is_long = max(map(len, sides)) > _ONE_LINE_CHARACTERS
    old, new = (readable(side, to_read, indented=is_long) for side in sides)
    if old == new and not old.is_cut:  # such as "[]" and []
        old, new = (clipped(side, to_read) for side in sides)
    before, after = (text.split("\n") if text else [] for text in (old.text, new.text))
    lines: list[Line] = []
    is_cut = old.is_cut or new.is_cut
    for line in _by_lines(before, after):
        if to_show <= 0:
            return FieldDiff(change.path, lines, is_cut=True)
        is_cut |= line.sign != " " and line.pieces[-1] is _REST
        to_show -= _size(line)
        lines.append(line)
    return FieldDiff(change.path, lines, is_cut)


def _size(line: Line) -> int:
    return sum(len(piece.text) + _MARKUP_CHARACTERS for piece in line.pieces)


def _by_lines(before: list[str], after: list[str]) -> Iterator[Line]:
    same: list[str] = []
    i = j = 0
    has_changed = False
    for next_i, next_j in [*shared(before, after), (len(before), len(after))]:
        if (next_i, next_j) != (i, j):
            yield from _context(same, _CONTEXT_LINES * has_changed, _CONTEXT_LINES)
            yield from _replaced(before[i:next_i], after[j:next_j])
            same, has_changed = [], True
        same += before[next_i : next_i + 1]
        i, j = next_i + 1, next_j + 1
    yield from _context(same, _CONTEXT_LINES * has_changed, 0)


def _context(same: list[str], first: int, last: int) -> Iterator[Line]:
    left_out = len(same) - first - last
    if left_out <= 1:
        yield from (_line(" ", text) for text in same)
        return
    yield from (_line(" ", text) for text in same[:first])
    yield Line("…", [Piece(f"{left_out:,} unchanged lines")])
    yield from (_line(" ", text) for text in same[len(same) - last :])


def _replaced(removed: list[str], added: list[str]) -> Iterator[Line]:
    """In pairs, so that a diff that is cut short has shown both sides."""
    for old, new in zip_longest(removed, added):
        if old is not None and new is not None:
            if max(len(old), len(new)) > _LINE_CHARACTERS:
                old, new = _without_common_ends(old, new)
            if max(len(old), len(new)) <= _LINE_CHARACTERS:
                yield from map(Line, "-+", by_words(old, new))
                continue
        yield from (_line(s, text) for s, text in (("-", old), ("+", new)) if text is not None)


def _without_common_ends(old: str, new: str) -> tuple[str, str]:
    for _ in ("start", "end"):
        if (spare := _common_start(old, new) - _CONTEXT_CHARACTERS) > 0:
            old, new = f"…{old[spare:]}", f"…{new[spare:]}"
        old, new = old[::-1], new[::-1]
    return old, new


def _line(sign: str, text: str) -> Line:
    return Line(sign, [Piece(text[:_LINE_CHARACTERS]), *[_REST] * (len(text) > _LINE_CHARACTERS)])
