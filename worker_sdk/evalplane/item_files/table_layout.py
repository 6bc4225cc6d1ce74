"""Finds a table's delimiter and header in its first lines, by the columns that are wanted."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalplane.errors import InvalidInput
from evalplane.item_files.columns import Columns
from evalplane.limits import MIB

HEAD_LINES = 50
_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
_MARKDOWN = re.compile(r"```|[ :|-]*(---[ :]*\||\|[ :]*---)[ :|-]*$")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above: int
    has_title: bool
    space_after_delimiter: bool


@dataclass(frozen=True)
class _Row:
    delimiter: str
    lines_above: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_comment(self) -> bool:
        return self.filled > 0 and self.cells[0].startswith("# ")


def take_head(lines: Iterator[str]) -> list[str]:
    head, characters = [], 0
    for line in lines:
        head.append(line)
        characters += len(line)
        if len(head) == HEAD_LINES or characters > MIB:
            break
    return head


def find_layout(
    head: Sequence[str], file: str, columns: Columns, usual_delimiter: str
) -> Layout | None:
    """Return None if the lines hold nothing."""
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        delimiters, head = hint[1], ["\n", *head[1:]]
    else:
        delimiters = usual_delimiter + _DELIMITERS.replace(usual_delimiter, "")
    tables = {delimiter: _parse(head, delimiter) for delimiter in delimiters}
    headers = [
        row for rows in tables.values() for row in rows if columns.any_input_among(row.cells)
    ]
    header = min(
        headers, key=lambda row: (row.is_comment, row.lines_above, -len(row.cells)), default=None
    )
    header = header or _likely_header(list(tables.values()))
    if header is None:
        return None
    for number, line in enumerate(head[: header.lines_above + 2], start=1):
        if _MARKDOWN.match(line):
            raise InvalidInput(f"{file} line {number} is Markdown; save the rows alone, as CSV")
    above = [row for row in tables[header.delimiter] if row.lines_above < header.lines_above]
    if headers and not _is_title(above, header):
        raise InvalidInput(
            f"{file} line {header.lines_above + 1} names the input column, but the lines above it "
            "look like rows; if it is the header, put an empty line before it, and if not, "
            "name the input column with --input"
        )
    later_names = [cell for cell in header.cells[1:] if cell]
    return Layout(
        header.delimiter,
        header.lines_above,
        has_title=any(row.filled for row in above),
        space_after_delimiter=bool(later_names) and all(name[0] == " " for name in later_names),
    )


def _parse(head: Sequence[str], delimiter: str) -> list[_Row]:
    reader = csv.reader((line[:100_000] for line in head), delimiter=delimiter)
    rows, lines_above = [], 0
    for cells in reader:
        # A quote after a space is still there, until it is known whether spaces are padding.
        rows.append(_Row(delimiter, lines_above, [cell.replace('"', "") for cell in cells]))
        lines_above = reader.line_num
    return rows


def _likely_header(tables: list[list[_Row]]) -> _Row | None:
    """The row whose cells to list when the wanted column is nowhere."""
    rows = max(tables, key=lambda rows: sum(row.filled > 1 for row in rows))
    filled = [row for row in rows if row.filled]
    wide = [row for row in filled if row.filled > 1 and not row.is_comment]
    if len(wide) * 2 < len(filled):
        return filled[0]
    return wide[0] if wide else None


def _is_title(above: list[_Row], header: _Row) -> bool:
    set_apart = not above or not above[-1].filled
    return set_apart or all(row.filled < header.filled or row.is_comment for row in above)
