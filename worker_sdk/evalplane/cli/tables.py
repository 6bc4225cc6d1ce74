"""Tables that fit a terminal by wrapping prose. A figure or an id is never cut or wrapped."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import TypeVar

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from evalplane.cli import terminal
from evalplane.cli.records import print_json, print_json_array

M = TypeVar("M", bound=Message)

ROWS_SHOWN = 50
_PROSE_CHARACTERS = 160
_NARROWEST_PROSE = 12
_GAP = 2


class Prose(str):
    """A cell that may be wrapped and, when it is long, shortened."""


class Figure(str):
    """A cell that is aligned to the right, as an int is."""


Row = Mapping[str, str | int]


def print_table(rows: Sequence[Row], *, headed: bool = True) -> None:
    """Print rows that map the same headings to cells. A column of blanks is left out."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=headed, header_style="bold")
    columns, needed = [], 0
    for heading in rows[0]:
        cells = [row[heading] for row in rows]
        if all(cell == "" for cell in cells):
            continue
        title = Text(terminal.printable(heading))
        texts = [Text(_shown(cell)) for cell in cells]
        widest = max(text.cell_len for text in [title, *texts])
        wraps = any(isinstance(cell, Prose) for cell in cells) and widest > _NARROWEST_PROSE
        right = any(isinstance(cell, int | Figure) for cell in cells)
        table.add_column(
            title, justify="right" if right else "left", no_wrap=not wraps, overflow="fold"
        )
        columns.append(texts)
        needed += (_NARROWEST_PROSE if wraps else widest) + _GAP
    for texts_in_row in zip(*columns, strict=True):
        table.add_row(*texts_in_row)
    console = Console(width=max(terminal.width(), needed), height=ROWS_SHOWN)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def _shown(cell: str | int) -> str:
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, Prose) and len(cell) > _PROSE_CHARACTERS:
        cell = cell[:_PROSE_CHARACTERS] + "…"
    return terminal.printable(cell)


def first_rows(elements: Iterable[M], limit: int | None) -> tuple[list[M], str]:
    """Take what a page shows, and a notice if that is not all."""
    most = limit or ROWS_SHOWN
    taken = list(islice(elements, most + 1))
    more = f"These are the first {most:,}; --limit N shows more, and --json all."
    return taken[:most], more if len(taken) > most else ""


def print_list(
    elements: Iterable[M], row: Callable[[M], Row], *, none: str, limit: int | None, as_json: bool
) -> None:
    if as_json:
        print_json_array(islice(elements, limit))
        return
    shown, more = first_rows(elements, limit)
    if shown:
        print_table([row(element) for element in shown])
    if more or not shown:
        terminal.tell(more or none)


def print_fields(fields: Row) -> None:
    print_table(
        [
            {"name": name, "value": _shown(value) if isinstance(value, int) else value}
            for name, value in fields.items()
            if value != ""
        ],
        headed=False,
    )


def print_outcome(message: Message, line: str, *, as_json: bool) -> None:
    if as_json:
        print_json(message)
    else:
        terminal.say(line)


def preview(json_text: str) -> Prose:
    """A user's JSON as people read it: non-ASCII letters as themselves."""
    return Prose(json_text and json.dumps(json.loads(json_text), ensure_ascii=False))


def local_time(moment: Timestamp) -> str:
    return f"{datetime.fromtimestamp(moment.seconds):%Y-%m-%d %H:%M}" if moment.seconds else ""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
