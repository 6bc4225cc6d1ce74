"""What a query function is handed."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import sqlalchemy
from sqlalchemy import Connection, CursorResult, Executable, Table, select
from sqlalchemy.dialects import postgresql, sqlite

from evalplane_server.db import batches, dialect

Row: TypeAlias = sqlalchemy.Row[*tuple[Any, ...]]
Upsert: TypeAlias = postgresql.Insert | sqlite.Insert

_SELECT_NOW = select(dialect.NOW)


class Transaction:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.topics: set[str] = set()

    def execute(self, statement: Executable, /, **parameters: Any) -> CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def all(self, statement: Executable, /, **parameters: Any) -> Sequence[Row]:
        return self.execute(statement, **parameters).all()

    def first(self, statement: Executable, /, **parameters: Any) -> Row | None:
        return self.execute(statement, **parameters).first()

    def one(self, statement: Executable, /, **parameters: Any) -> Row:
        return self.execute(statement, **parameters).one()

    def scalar(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.execute(statement, **parameters).scalar()

    def scalars(self, statement: Executable, /, **parameters: Any) -> Sequence[Any]:
        return self.execute(statement, **parameters).scalars().all()

    def mapping(self, statement: Executable, /, **parameters: Any) -> dict[Any, Any]:
        """The first column's values to the second's."""
        return {row[0]: row[1] for row in self.all(statement, **parameters)}

    def now(self) -> float:
        return float(self.scalar(_SELECT_NOW))

    def upsert(self, table: Table) -> Upsert:
        return dialect.insert(self.connection, table)

    def insert_rows(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            batches.insert_rows(self.connection, table, rows)

    def write_if_unchanged(
        self,
        parents: Table,
        children: Table,
        changes: Sequence[batches.Change],
        new_rows: Mapping[Table, batches.Rows],
        deadline: float,
    ) -> float:
        """One statement on PostgreSQL. Return the time, or raise Outdated."""
        new_rows = {table: rows for table, rows in new_rows.items() if rows}
        return batches.write_if_unchanged(
            self.connection, parents, children, changes, new_rows, deadline
        )

    def insert_new_rows(
        self, table: Table, rows: Sequence[Sequence[Any]], key: str
    ) -> dict[Any, int]:
        """Insert those that clash with no row, and return their generated ids by `key`."""
        return dict(batches.insert_new_rows(self.connection, table, rows, f"{key}, id"))

    def announce(self, topic: str) -> None:
        """Wake the topic's subscribers, on every replica, once this transaction commits."""
        self.topics.add(topic)
