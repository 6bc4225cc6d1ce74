"""Reads a whole database from one snapshot, a few megabytes at a time."""

from collections.abc import Iterator

from sqlalchemy import LargeBinary, Table, Text, literal, select, tuple_

from evalplane import limits
from evalplane.errors import NotFound
from evalplane_server.backups.contents import Batch, Contents, Header
from evalplane_server.db import Transaction, migrations, revisions, whole

_BATCH_ROWS = 5000
_BATCH_BYTES = 4 * limits.MIB


def contents_of(tx: Transaction, name: str) -> Contents:
    """At the schema that the database has, so that a backup before an upgrade changes nothing."""
    revision = migrations.revision_of(tx)
    if revision is None:
        raise NotFound(f"{name} holds no evalplane database")
    tables = revisions.tables_at(revision, name)
    revisions.check_columns(tables, revisions.columns_found(tx, tables), name)
    header = Header(revision, tx.now(), revisions.columns_of(tables), whole.last_ids(tx, tables))
    return Contents(header, (batch for table in tables for batch in _batches(tx, table)))


def _batches(tx: Transaction, table: Table) -> Iterator[Batch]:
    """Sizes are read first, because one row may be a million times as large as the next."""
    key = list(table.primary_key)
    long = [column for column in table.c if isinstance(column.type, Text | LargeBinary)]
    size = sum((whole.bytes_in(tx, column) for column in long), literal(0))
    rest = ordered = select(table).order_by(*key)
    while sizes := tx.scalars(
        rest.with_only_columns(size, maintain_column_froms=True).limit(_BATCH_ROWS)
    ):
        for count in _cut(list(sizes)):
            rows = tx.all(rest.limit(count))
            last = [literal(rows[-1]._mapping[column], column.type) for column in key]
            rest = ordered.where(tuple_(*key) > tuple_(*last))
            yield Batch(str(table.name), [tuple(row) for row in rows])


def _cut(sizes: list[int]) -> Iterator[int]:
    count = total = 0
    for size in sizes:
        if count and total + size > _BATCH_BYTES:
            yield count
            count = total = 0
        count, total = count + 1, total + size
    yield count
