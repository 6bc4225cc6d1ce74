"""Writes of many rows in one statement, on each database."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import Connection, Delete, Table, Update, bindparam, delete, update
from sqlalchemy.dialects import postgresql

from evalplane_server.db.dialect import NOW, among

Rows: TypeAlias = Sequence[Sequence[Any]]  # each in its table's column order

_POSTGRES = postgresql.dialect()  # type: ignore[no-untyped-call]


class Outdated(Exception):
    """A row is no longer as it was last seen, so nothing was written."""


class Change(NamedTuple):
    """To a row that has a `stamp`, which every update of it replaces."""

    row_id: int
    seen_stamp: int
    values: Mapping[str, Any]
    removed: Sequence[int]  # the numbers of its child rows to delete


def insert_rows(connection: Connection, table: Table, rows: Rows) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(_insert_each(table), list(rows))
    else:
        connection.exec_driver_sql(_insert_columns(table), tuple(_columns(rows)))


def insert_new_rows(
    connection: Connection, table: Table, rows: Rows, returning: str
) -> Sequence[Any]:
    """Insert the rows that clash with none. They lack the first column, a generated id."""
    ending = f" ON CONFLICT DO NOTHING RETURNING {returning}"
    if connection.dialect.name == "postgresql":
        statement, values = _insert_columns(table, 1), _columns(rows)
    else:
        start, _, places = _insert_each(table, 1).partition(" VALUES ")
        statement = f"{start} VALUES {', '.join([places] * len(rows))}"
        values = [value for row in rows for value in row]
    return connection.exec_driver_sql(statement + ending, tuple(values)).all()


def write_if_unchanged(
    connection: Connection,
    parents: Table,
    children: Table,
    changes: Sequence[Change],
    new_rows: Mapping[Table, Rows],
    deadline: float,
) -> float:
    """Write all of it and return the time, or raise Outdated, as also after the deadline.

    A child's key is its parent's id and a number. None may be both removed and new.
    """
    if connection.dialect.name == "sqlite":
        return _write_in_steps(connection, parents, children, changes, new_rows, deadline)
    values: list[Any] = [deadline, *(value for change in changes for value in change[:2])]
    for row_id, _, changed, removed in changes:
        values += (*changed.values(), row_id)
        if removed:
            values += (row_id, removed, min(removed), max(removed))
    for rows in new_rows.values():
        values += _columns(rows)
    shapes = tuple((tuple(change.values), bool(change.removed)) for change in changes)
    statement = _guarded_write(parents, children, shapes, tuple(new_rows))
    now: float | None = connection.exec_driver_sql(statement, tuple(values)).scalar()
    if now is None:
        raise Outdated
    return now


def _write_in_steps(
    connection: Connection,
    parents: Table,
    children: Table,
    changes: Sequence[Change],
    new_rows: Mapping[Table, Rows],
    deadline: float,
) -> float:
    now = None
    for row_id, seen_stamp, changed, removed in changes:
        guard = {"row_id": row_id, "seen_stamp": seen_stamp, "deadline": deadline}
        if (now := connection.scalar(_guarded_update(parents), guard | dict(changed))) is None:
            raise Outdated
        if removed:
            connection.execute(_removal(children), {"row_id": row_id, "numbers": removed})
    for table, rows in new_rows.items():
        insert_rows(connection, table, rows)
    assert now is not None
    return float(now)


@functools.cache
def _guarded_update(table: Table) -> Update:
    is_as_seen = (table.c.id == bindparam("row_id")) & (table.c.stamp == bindparam("seen_stamp"))
    return update(table).where(is_as_seen, bindparam("deadline") > NOW).returning(NOW)


@functools.cache
def _removal(table: Table) -> Delete:
    parent, number = table.primary_key
    return delete(table).where(parent == bindparam("row_id"), among(number, "numbers"))


@functools.lru_cache(maxsize=256)
def _guarded_write(
    parents: Table,
    children: Table,
    shapes: tuple[tuple[tuple[str, ...], bool], ...],
    into: tuple[Table, ...],
) -> str:
    now, guard = NOW.compile(dialect=_POSTGRES), "(TABLE unchanged)"
    parent, number = (column.name for column in children.primary_key)
    # Having waited for a lock, PostgreSQL tests the stamp again on the row as it is then.
    seen = (
        f"SELECT FROM {parents.name} WHERE {' OR '.join(['id = $0 AND stamp = $0'] * len(shapes))} "
        "ORDER BY id FOR NO KEY UPDATE"
    )
    steps = []
    for names, removes in shapes:
        settings = ", ".join(f'"{name}" = $0' for name in names)
        steps.append(f"UPDATE {parents.name} SET {settings} WHERE {guard} AND id = $0")
        if removes:
            steps.append(
                f"DELETE FROM {children.name} WHERE {guard} AND {parent} = $0 "
                f"AND {number} = ANY($0) AND {number} BETWEEN $0 AND $0"
            )
    steps += [f"{_insert_columns(table)} WHERE {guard}" for table in into]
    return _numbered(
        f"WITH unchanged AS (SELECT count(*) = {len(shapes)} AND {now} < $0 FROM ({seen}) seen), "
        + ", ".join(f"step_{place} AS ({step})" for place, step in enumerate(steps))
        + f" SELECT {now} WHERE {guard}"
    )


@functools.cache
def _insert_each(table: Table, skip: int = 0) -> str:
    columns = list(table.columns)[skip:]
    names = ", ".join(f'"{column.name}"' for column in columns)
    return f"INSERT INTO {table.name} ({names}) VALUES ({', '.join('?' * len(columns))})"


@functools.cache
def _insert_columns(table: Table, skip: int = 0) -> str:
    types = {f'"{each.name}"': each.type.compile(_POSTGRES) for each in list(table.columns)[skip:]}
    values = ", ".join(f"coalesce({name}, $0::{kind})" for name, kind in types.items())
    arrays = ", ".join(f"unnest($0::{kind}[]) AS {name}" for name, kind in types.items())
    return _numbered(
        f"INSERT INTO {table.name} ({', '.join(types)}) "
        f"SELECT {values} FROM (SELECT {arrays}, generate_series(1, $0::integer)) new"
    )


def _columns(rows: Rows) -> list[Any]:
    """Most columns of a batch hold one value, which costs far less sent once than as an array."""
    count, constants, arrays = len(rows), [], []
    for column in zip(*rows, strict=True):
        is_constant = column[0] == column[-1] and column.count(column[0]) == count
        constants.append(column[0] if is_constant else None)
        arrays.append(None if is_constant else column)
    return [*constants, *arrays, count]


def _numbered(statement: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\$\d+", lambda _: f"${next(numbers)}", statement)
