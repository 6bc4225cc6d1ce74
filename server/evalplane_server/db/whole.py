"""Work on a database as a whole, with no server and no migration: the part that differs by kind."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import ColumnElement, Connection, LargeBinary, Table, cast, exc, func, select

from evalplane.errors import Unavailable
from evalplane_server.db.engines import Mode, PostgresEngine, connect_sqlite
from evalplane_server.db.secrecy import postgres_url, reason
from evalplane_server.db.transaction import Transaction

_GIVEN_OUT = sqlalchemy.table("sqlite_sequence", *map(sqlalchemy.column, ("name", "seq")))


class Store:
    """Runs one long transaction on the caller's thread, so that Ctrl-C rolls it back."""

    def __init__(self, url: str | None, sqlite_file: Path) -> None:
        # As behind PgBouncer, which is right without it too.
        self._postgres = PostgresEngine(postgres_url(url), True, None) if url else None
        self._sqlite_file = sqlite_file
        self.name = self._postgres.name if self._postgres else str(sqlite_file)

    def read(self, work: Callable[[Transaction], None]) -> None:
        self._run(work, writes=False)

    def write(self, work: Callable[[Transaction], None]) -> None:
        self._run(work, writes=True)

    def _run(self, work: Callable[[Transaction], None], writes: bool) -> None:
        try:
            if self._postgres:
                asyncio.run(_on_postgres(self._postgres, work, writes))
            else:
                with self._sqlite("BEGIN IMMEDIATE" if writes else "BEGIN") as connection:
                    work(Transaction(connection))
        except (exc.DBAPIError, OSError) as failure:
            if self._postgres and isinstance(getattr(failure, "orig", None), sqlite3.Error):
                raise  # the other end's, in a move
            raise Unavailable(f"cannot use {self.name}: {reason(failure)}") from None

    @contextlib.contextmanager
    def _sqlite(self, begin: str) -> Iterator[Connection]:
        engine = connect_sqlite(self._sqlite_file, poolclass=sqlalchemy.NullPool)
        with engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection


async def _on_postgres(
    engine: PostgresEngine, work: Callable[[Transaction], None], writes: bool
) -> None:
    def patiently(connection: Connection) -> None:
        # The other end of the copy may be a slow disk.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10min'")
        work(Transaction(connection))

    try:
        await engine.run(patiently, Mode.WRITE if writes else Mode.READ)
    finally:
        await engine.close()


def bytes_in(tx: Transaction, column: ColumnElement[Any]) -> ColumnElement[int]:
    size = func.length(cast(column, LargeBinary)) if _is_sqlite(tx) else func.octet_length(column)
    return func.coalesce(size, 0)


def last_ids(tx: Transaction, tables: Sequence[Table]) -> dict[str, int]:
    if _is_sqlite(tx):
        return tx.mapping(select(_GIVEN_OUT))
    given = {
        str(table.name): tx.scalar(select(func.pg_sequence_last_value(sequence)))
        for table, sequence in _sequences(tx, tables)
    }
    return {name: last for name, last in given.items() if last is not None}


def carry_on(tx: Transaction, tables: Sequence[Table], last: Mapping[str, int]) -> None:
    """Have tables that were just filled give out no id again."""
    if _is_sqlite(tx):
        highest = {**tx.mapping(select(_GIVEN_OUT)), **last}
        tx.execute(_GIVEN_OUT.delete())
        for name, number in highest.items():
            tx.execute(_GIVEN_OUT.insert().values(name=name, seq=number))
        return
    for table, sequence in _sequences(tx, tables):
        stored = tx.scalar(select(func.max(*table.primary_key))) or 0
        if number := max(stored, last.get(table.name, 0)):
            tx.execute(select(func.setval(sequence, cast(number, sqlalchemy.BigInteger))))
    tx.connection.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in tables)}")


def _sequences(tx: Transaction, tables: Sequence[Table]) -> Iterator[tuple[Table, Any]]:
    for table in tables:
        if len(table.primary_key) == 1:
            sequence = func.pg_get_serial_sequence(table.name, table.primary_key.columns[0].name)
            if tx.scalar(select(sequence)):
                yield table, sequence


def _is_sqlite(tx: Transaction) -> bool:
    return tx.connection.dialect.name == "sqlite"
