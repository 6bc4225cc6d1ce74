"""Items from JSON objects: one after another, in an array, or in an array inside an object."""

from collections.abc import Callable, Iterator
from typing import Any

from evalplane.free_text import quoted
from evalplane.item_files.columns import (
    Columns,
    Selection,
    check_named_were_found,
    note_left_out,
    select,
)
from evalplane.item_files.fields import item_from_row
from evalplane.item_files.json_scanner import JsonScanner
from evalplane.v1.datasets_pb2 import NewItem

_Rows = Iterator[tuple[int, dict[str, Any]]]
# Every row may have keys of its own, and memory must not grow with them.
_MOST_REMEMBERED = 256


def json_items(
    blocks: Iterator[str],
    file: str,
    columns: Columns,
    note: Callable[[str], None],
    *,
    expect_lines: bool,
) -> Iterator[NewItem]:
    scanner = JsonScanner(blocks, file)
    selections: dict[tuple[str, ...], Selection] = {}
    fields_found: set[str] = set()
    keys_seen: dict[str, None] = {}
    left_out: dict[str, None] = {}
    if _at_wrapper(scanner, columns, expect_lines):
        rows = _wrapped_rows(scanner, columns, lambda remark: note(f"{file}: {remark}"))
    else:
        rows = _rows(scanner)
    may_stand_alone = not expect_lines and scanner.peek() == "{"
    for line, row in rows:
        keys = tuple(row)
        selection = selections.get(keys)
        if selection is None:
            if len(selections) == _MOST_REMEMBERED:
                selections.clear()
            selection = selections[keys] = select(columns, keys, f"{file} line {line}", "key")
            fields_found.update(selection.others)
            if len(keys_seen) < _MOST_REMEMBERED:
                keys_seen.update(dict.fromkeys(keys))
                left_out.update(dict.fromkeys(selection.left_out))
        yield item_from_row(row, selection, file, line)
        if may_stand_alone and not scanner.peek() and _may_be_columns(row):
            note(
                f"{file} is one object, which makes one item; if its keys are columns, "
                'save it as an array of rows (in pandas, orient="records")'
            )
        may_stand_alone = False
    if selections:
        # Any one row may lack an optional key, so only the whole file shows a mistyped name.
        check_named_were_found(columns, fields_found, list(keys_seen), file, "key")
        note_left_out(list(left_out), file, "key", note)


def _may_be_columns(row: dict[str, Any]) -> bool:
    return all(isinstance(value, list | dict) for value in row.values())


def _rows(scanner: JsonScanner) -> _Rows:
    while token := scanner.peek():
        if token == "[":
            yield from _array_rows(scanner)
        else:
            yield _row(scanner, token)


def _array_rows(scanner: JsonScanner) -> _Rows:
    for _ in scanner.entries("]"):
        yield _row(scanner, scanner.peek())


def _row(scanner: JsonScanner, token: str) -> tuple[int, dict[str, Any]]:
    if token != "{":
        raise scanner.unexpected('a JSON object such as {"input": …}')
    return scanner.line(), scanner.value()


def _at_wrapper(scanner: JsonScanner, columns: Columns, expect_lines: bool) -> bool:
    if scanner.peek() != "{":
        return False
    preview = scanner.preview()
    if preview is None:
        return not expect_lines
    first, more_follows = preview
    return not more_follows and not columns.any_input_among(first)


def _wrapped_rows(scanner: JsonScanner, columns: Columns, note: Callable[[str], None]) -> _Rows:
    """Stream the one array of objects in an object. Without one, the object is itself a row."""
    line = scanner.line()
    members: dict[str, Any] = {}
    array_key = None
    for _ in scanner.entries("}"):
        if scanner.peek() != '"':
            raise scanner.unexpected("a JSON key in double quotes")
        key = scanner.value()
        if key in members or key == array_key:
            raise scanner.error(f"the key {quoted(key)} is repeated")
        scanner.take(":", '":"')
        if not scanner.at_array_of_objects() or columns.any_input_among([*members, key]):
            members[key] = scanner.value()
        elif array_key is None:
            array_key = key
            note(f"reading the array under {quoted(key)}")
            yield from _array_rows(scanner)
        else:
            raise scanner.error(
                f"both {quoted(array_key)} and {quoted(key)} hold arrays of objects; "
                "save the one that you want in a file of its own"
            )
    if array_key is None:
        yield line, members
        yield from _rows(scanner)
    elif scanner.peek() or columns.any_input_among(members):
        raise scanner.error(
            f"the object around {quoted(array_key)} looks like a row itself; "
            "if it is, pass --format jsonl"
        )
