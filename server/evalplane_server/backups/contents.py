"""What is copied: a header, then every table's rows, each table after those that it refers to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct


class Header(Struct, frozen=True, tag=True):
    revision: str
    taken_at: float
    columns: dict[str, list[str]]  # by table
    last_ids: dict[str, int]  # the highest that each table has given out, deleted rows included


class Batch(Struct, frozen=True, tag=True):
    table: str
    rows: list[tuple[Any, ...]]


class Contents(NamedTuple):
    header: Header
    batches: Iterator[Batch]
