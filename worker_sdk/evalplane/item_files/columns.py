"""Which of a file's columns, or of a row's keys, fill which field of an item."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted

OPTIONS = {
    "input": "--input",
    "expected": "--expected",
    "id": "--id",
    "split": "--split-column",
    "tags": "--tags",
}
FIELDS = (*OPTIONS, "required")
_MOST_LISTED = 30


@dataclass(frozen=True)
class Columns:
    """The columns or keys that the user named.

    A field that is not named takes the column of its own name, if there is one. An empty name
    takes none. Several input columns make an object with those keys.
    """

    input: Sequence[str] = ()
    expected: str | None = None
    id: str | None = None
    split: str | None = None
    tags: str | None = None

    @property
    def input_names(self) -> Sequence[str]:
        if isinstance(self.input, str):
            return (self.input,)
        return self.input or ("input",)

    @property
    def other_names(self) -> dict[str, str]:
        """The name given for each other field that has one."""
        names = {"expected": self.expected, "id": self.id, "split": self.split, "tags": self.tags}
        return {field: name for field, name in names.items() if name is not None}

    def any_input_among(self, names: Iterable[str]) -> bool:
        return not set(map(folded, self.input_names)).isdisjoint(map(folded, names))


@dataclass(frozen=True)
class Selection:
    """Columns as the file spells them."""

    inputs: dict[str, str]  # by the name that the user gave
    others: dict[str, str]  # by field
    left_out: list[str]


def select(columns: Columns, names: Sequence[str], place: str, noun: str) -> Selection:
    """Match `columns` with the `names` at `place`. Only the input has to be there."""
    inputs = {}
    for wanted in columns.input_names:
        name = _find(wanted, names, place, noun, typed=bool(columns.input))
        if name is None:
            raise no_such_column(place, noun, "input", wanted, names)
        inputs[wanted.strip()] = name
    others = {
        field: name
        for field, wanted in columns.other_names.items()
        if wanted and (name := _find(wanted, names, place, noun, typed=True))
    }
    taken = {*inputs.values(), *others.values()}
    free = [name for name in names if name not in taken]
    for field in FIELDS[1:]:
        if field not in columns.other_names and (name := _find(field, free, place, noun)):
            others[field] = name
            free.remove(name)
    return Selection(inputs, others, left_out=free)


def check_named_were_found(
    columns: Columns, found: Iterable[str], names: Sequence[str], place: str, noun: str
) -> None:
    for field, wanted in columns.other_names.items():
        if wanted and field not in found:
            raise no_such_column(place, noun, field, wanted, names)


def no_such_column(
    place: str, noun: str, field: str, wanted: str, names: Sequence[str]
) -> InvalidInput:
    present = f"its {noun}s are {listed(names)}" if names else f"it has no {noun}s"
    return InvalidInput(
        f"{place} has no {noun} {quoted(wanted)}; {present}; "
        f"name the right one with {OPTIONS[field]}"
    )


def note_left_out(names: Sequence[str], file: str, noun: str, note: Callable[[str], None]) -> None:
    if names:
        note(f"{file}: left out the {noun}{'s' if len(names) > 1 else ''} {listed(names)}")


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def listed(names: Sequence[str]) -> str:
    shown = [
        name if name.isprintable() and 0 < len(name) <= 80 and "," not in name else quoted(name)
        for name in (name.strip() for name in names[:_MOST_LISTED])
    ]
    return ", ".join(shown) + (", …" if len(names) > _MOST_LISTED else "")


def _find(
    wanted: str, names: Sequence[str], place: str, noun: str, *, typed: bool = False
) -> str | None:
    if typed and wanted in names:
        return wanted
    matches = [name for name in names if folded(name) == folded(wanted)]
    if len(matches) > 1:
        spellings = " and ".join(map(quoted, matches[:2]))
        raise InvalidInput(f"{place} repeats a {noun}, as {spellings}; rename one")
    return matches[0] if matches else None
