"""The rules for each field of an item, whether it comes from a file or from a program."""

import functools
from collections.abc import Mapping
from typing import Any

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.free_text import check_label, quoted
from evalplane.item_files.columns import FIELDS, OPTIONS, Columns, Selection, folded, select
from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT, NewItem, Split

SPLITS = {"dev": SPLIT_DEV, "holdout": SPLIT_HOLDOUT}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _BadField(InvalidInput):
    def __init__(self, field: str, cause: object) -> None:
        super().__init__(cause)
        self.field = field


def item_from_mapping(row: Mapping[str, Any], place: str) -> NewItem:
    """Return a program's dict as an item, or raise InvalidInput that names `place`."""
    if not isinstance(row, Mapping):
        raise InvalidInput(f'{place} must be a dict with an "input", not {type(row).__name__}')
    try:
        selection = _selection_of(tuple(row))
    except InvalidInput as error:
        raise InvalidInput(f"{place}{error}") from None
    try:
        return _item(row, selection)
    except _BadField as error:
        raise InvalidInput(f"{place}: {error}") from None


@functools.lru_cache(maxsize=256)
def _selection_of(keys: tuple[str, ...]) -> Selection:
    """Most of a program's dicts have the same keys. An error's message lacks its place."""
    for key in keys:
        if key not in FIELDS and folded(str(key)) not in FIELDS:
            raise InvalidInput(
                f" has the unknown key {quoted(str(key))}; an item's keys are {', '.join(FIELDS)}"
            )
    if not Columns().any_input_among(keys):
        raise InvalidInput(' has no "input"')
    return select(Columns(), keys, "", "key")


def item_from_row(row: Mapping[str, Any], selection: Selection, file: str, line: int) -> NewItem:
    try:
        item = _item(row, selection)
    except _BadField as error:
        raise InvalidInput(f"{file} line {line}: {error}{_way_out(error.field)}") from None
    item.line = line
    return item


def _way_out(field: str) -> str:
    if field in ("input", "expected"):
        return ""
    ignore = f'pass {OPTIONS[field]} ""' if field in OPTIONS else "rename it"
    return f"; correct it or, to ignore that column, {ignore}"


def _item(row: Mapping[str, Any], selection: Selection) -> NewItem:
    item = NewItem()
    field = "input"
    try:
        if len(selection.inputs) == 1:
            (name,) = selection.inputs.values()
            value = row[name]
        else:
            value = {key: row[name] for key, name in selection.inputs.items()}
        item.input_json = input_json = json_text.dump(value, "the input")
        for field, name in selection.others.items():
            value = row[name]
            if field == "expected":
                item.expected_json = expected_json = json_text.dump(value, "the expected value")
                json_text.check_size(json_text.size(input_json + expected_json), "the item")
            elif value is None or (isinstance(value, str) and not (value := value.strip())):
                continue
            elif field == "id":
                item.id = _label(value, "the id")
            elif field == "split":
                item.split = _split(value)
            elif field == "tags":
                item.tags.extend(_tags(value))
            else:
                item.required = _required(value)
    except InvalidInput as error:
        raise _BadField(field, error) from None
    return item


def _label(value: object, what: str) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # as pandas writes a column of integers that has gaps
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InvalidInput(f"{what} {quoted(str(value))} must be text or a whole number")
    return check_label(str(value), what)


def _split(value: object) -> Split.ValueType:
    split = SPLITS.get(str(value).lower())
    if split is None:
        raise InvalidInput(f"the split {quoted(str(value))} is neither dev nor holdout")
    return split


def _tags(value: object) -> list[str]:
    if isinstance(value, str) and value.startswith("["):
        value = json_text.load(value, f"the list of tags {quoted(value)}")
    elif isinstance(value, str):
        value = [tag for part in value.split(",") if (tag := part.strip())]
    if not isinstance(value, list | tuple):
        raise InvalidInput(f"the tags {quoted(str(value))} must be a list, or text with commas")
    return [_label(tag, "the tag") for tag in value]


def _required(value: object) -> bool:
    required = _TRUTHS.get(str(value).lower())
    if required is None:
        raise InvalidInput(f"required is {quoted(str(value))}, which is neither true nor false")
    return required
