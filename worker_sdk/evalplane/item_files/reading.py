"""From a path to its items."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.item_files.columns import Columns
from evalplane.item_files.json_items import json_items
from evalplane.item_files.table_items import table_items
from evalplane.item_files.text import read_blocks, split_lines
from evalplane.v1.datasets_pb2 import NewItem

_FORMATS = {
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "txt": "tsv",  # Excel's "Unicode Text"
}
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\x1f\x8b": "compressed with gzip",
}


def read_items(
    path: Path,
    columns: Columns = Columns(),  # noqa: B008 (it is frozen)
    *,
    format: str | None = None,
    encoding: str | None = None,
    on_progress: Callable[[int], None] | None = None,
    on_note: Callable[[str], None] | None = None,
) -> Iterator[NewItem]:
    """Yield a file's items in bounded memory, or raise InvalidInput with the line and the cause.

    An error can follow any number of items, so store none until the iterator ends.
    `on_progress` gets the bytes read so far, and `on_note` one-line remarks for the user.
    """
    file, note = path.name, on_note or _ignore
    item = None
    with _open(path) as stream:
        _refuse_binary(stream, file)
        format = _format(path, format)
        blocks = read_blocks(stream, file, encoding, on_progress or _ignore)
        if format in ("json", "jsonl"):
            items = json_items(blocks, file, columns, note, expect_lines=format == "jsonl")
        else:
            delimiter = "," if format == "csv" else "\t"
            items = table_items(split_lines(blocks, file), file, columns, note, delimiter)
        for item in items:
            yield item
    if item is None:
        raise InvalidInput(f"{file} is empty: it has no items")


def _open(path: Path) -> io.BufferedReader:
    try:
        return path.open("rb")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None


def _refuse_binary(stream: io.BufferedReader, file: str) -> None:
    for signature, kind in _NOT_TEXT.items():
        if stream.peek(len(signature)).startswith(signature):
            raise InvalidInput(f"{file} is {kind}, not text; save its rows as CSV or JSON Lines")


def _format(path: Path, named: str | None) -> str:
    format = _FORMATS.get((named or path.suffix).lower().removeprefix("."))
    if format is None:
        cause = (
            f"there is no format {quoted(named)}"
            if named
            else f"the name {path.name} does not tell its format"
        )
        raise InvalidInput(f"{cause}; pass --format with jsonl, json, csv or tsv")
    return format


def _ignore(_: object) -> None:
    pass
