"""Items from CSV and its kin. Cells stay text."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.item_files.columns import Columns, check_named_were_found, note_left_out, select
from evalplane.item_files.fields import item_from_row
from evalplane.item_files.table_layout import HEAD_LINES, Layout, find_layout, take_head
from evalplane.item_files.text import row_too_large
from evalplane.limits import PAYLOAD_BYTES
from evalplane.v1.datasets_pb2 import NewItem

_Rows = Iterator[tuple[int, list[str]]]


def table_items(
    lines: Iterator[str],
    file: str,
    columns: Columns,
    note: Callable[[str], None],
    usual_delimiter: str,
) -> Iterator[NewItem]:
    # The limit is the whole process's, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), PAYLOAD_BYTES))
    head = take_head(lines)
    layout = find_layout(head, file, columns, usual_delimiter)
    if layout is None:
        if any(line.strip(" \t\n,;|") for line in lines):
            raise InvalidInput(f"{file} has no header in its first {HEAD_LINES} lines")
        return
    rows = _rows(chain(head[layout.lines_above :], lines), file, layout)
    header_line, header = next(rows, (0, []))
    header = [name.strip() for name in header]
    names = _check_header(header, f"{file} line {header_line}")
    selection = select(columns, names, file, "column")
    check_named_were_found(columns, selection.others, names, file, "column")
    if layout.has_title:
        note(f"{file}: took line {header_line} as the header, and left out what is above it")
    note_left_out(selection.left_out, file, "column", note)

    inputs = list(selection.inputs.values())
    expected = selection.others.get("expected")
    unnamed = [index for index, name in enumerate(header) if not name]
    for line, cells in _aligned(rows, header, file):
        row = dict(zip(header, cells, strict=False))
        first_input = row[inputs[0]].strip()
        if not first_input and not any(row[name].strip() for name in inputs):
            raise InvalidInput(
                f"{file} line {line} has no input: its cell under {quoted(inputs[0])} is empty"
            )
        if first_input == inputs[0] or cells[0].startswith("\ufeff"):
            _refuse_second_header(cells, names, f"{file} line {line}")
        if unnamed and any(index < len(cells) and cells[index].strip() for index in unnamed):
            note(f"{file}: left out the cells that have no column name, first on line {line}")
            unnamed = []
        item = item_from_row(row, selection, file, line)
        if expected and not row[expected]:
            item.ClearField("expected_json")
        yield item


def _rows(lines: Iterator[str], file: str, layout: Layout) -> _Rows:
    """Yield each row that is not empty, with the line on which it starts."""
    reader = csv.reader(
        lines,
        delimiter=layout.delimiter,
        skipinitialspace=layout.space_after_delimiter,
        strict=True,
    )
    line = first_line = layout.lines_above + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        last_line = layout.lines_above + reader.line_num
        if "field limit" in str(error):
            cause = row_too_large(f"{file} line {line}")
            raise InvalidInput(
                f"{cause}{'; is a quote not closed?' if last_line > line else ''}"
            ) from None
        if "end of data" in str(error) or last_line > line:
            raise InvalidInput(
                f"{file} line {line}: a quote is not closed, or one inside a cell is not doubled; "
                f"the row runs on to line {last_line}"
            ) from None
        raise InvalidInput(
            f"{file} line {line}: text follows a closing quote; "
            'quote the whole cell, and write each quote inside it as ""'
        ) from None


def _check_header(header: list[str], place: str) -> list[str]:
    names = [name for name in header if name]
    if any("\0" in name for name in names):
        raise InvalidInput(f"{place} is binary, or text whose encoding --encoding must name")
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInput(f"{place} repeats the column {quoted(name)}; rename one")
    return names


def _refuse_second_header(cells: list[str], names: list[str], place: str) -> None:
    if len(names) > 1 and {cell.strip('\ufeff" ') for cell in cells} - {""} == set(names):
        raise InvalidInput(f"{place} repeats the header; remove it")


def _aligned(rows: _Rows, header: list[str], file: str) -> _Rows:
    """Pass on rows whose cells line up with the header's.

    Empty cells past the header's end are padding only if every row has as many. In one row alone
    they may come of a delimiter that should have been quoted, which shifts the cells after it.
    """
    width = max(index for index, name in enumerate(header, start=1) if name)
    first = None
    for line, cells in rows:
        first = first or (line, cells)
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise _misaligned(file, line, cells, width)
        if len(cells) != len(first[1]):
            if len(cells) > len(header):
                raise _misaligned(file, line, cells, width)
            if len(first[1]) > len(header):
                raise _misaligned(file, *first, width)
        yield line, cells


def _misaligned(file: str, line: int, cells: list[str], width: int) -> InvalidInput:
    advice = (
        "put quotes around a cell that holds the delimiter"
        if len(cells) > width
        else "add the missing cells, and put quotes around a cell that holds a line break"
    )
    count = f"{len(cells)} cell{'s' if len(cells) > 1 else ''}"
    return InvalidInput(f"{file} line {line} has {count}, but the header names {width}; {advice}")
