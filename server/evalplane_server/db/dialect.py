"""The SQL that differs between SQLite and PostgreSQL."""

import functools
import json
from collections.abc import Sequence
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    Dialect,
    Double,
    Table,
    Text,
    TypeDecorator,
    bindparam,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeEngine

SIGNAL_CHANNEL = "evalplane"
_SCHEMA_LOCK = 0x6576616C


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "postgresql")
def _now_on_postgres(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


@compiles(_Now, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


NOW = _Now()


class _Numbers(TypeDecorator[Sequence[int]]):
    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return dialect.type_descriptor(Text() if dialect.name == "sqlite" else ARRAY(BigInteger))

    def process_bind_param(self, value: Sequence[int] | None, dialect: Dialect) -> Any:
        return json.dumps(value) if dialect.name == "sqlite" else sorted(value or ())


class _Among(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True
    _is_implicitly_boolean = True  # or SQLite gets `… = 1`, which no index serves


@compiles(_Among)
def _among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, numbers = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({numbers}))"
    # Without statistics the planner may apply ANY as a filter, so the range bounds its scan.
    span = f"({numbers})[1] AND ({numbers})[cardinality({numbers})]"
    return f"({column} = ANY({numbers}) AND {column} BETWEEN {span})"


def among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """`column` is in a list of integers, bound as one parameter however long it is."""
    return _Among(column, bindparam(parameter, type_=_Numbers()))


class _Keyed(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True
    _is_implicitly_boolean = True


@compiles(_Keyed)
def _keyed(element: _Keyed, compiler: SQLCompiler, **options: Any) -> str:
    first, second, *parameters = cast(Any, element.clauses)
    table, (owner, numbers) = first.table.name, (compiler.process(p, **options) for p in parameters)
    if compiler.dialect.name == "sqlite":
        listed = f"SELECT value FROM json_each({numbers})"
        return f"({table}.{first.name} = {owner} AND {table}.{second.name} IN ({listed}))"
    # OFFSET keeps the planner from turning the look-ups into a scan of all the owner's rows.
    each = f'SELECT ctid FROM {table} WHERE {first.name} = {owner} AND "{second.name}" = n OFFSET 0'
    places = f"SELECT found.ctid FROM unnest({numbers}) n, LATERAL ({each}) found"
    return f"{table}.ctid = ANY(ARRAY({places}))"


def keyed(table: Table, owner: str, numbers: str) -> ColumnElement[bool]:
    """The table's key starts with the parameter `owner` and one of the parameter `numbers`.

    For numbers that lie far apart, where `among` may read every row between them.
    """
    first, second, *_ = table.primary_key
    parameters = bindparam(owner, type_=BigInteger), bindparam(numbers, type_=_Numbers())
    return _Keyed(first, second, *parameters)


class _Doubles(TypeDecorator[NDArray[np.float64]]):
    impl = Text
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Dialect) -> NDArray[np.float64]:
        if dialect.name == "sqlite":
            return np.array(msgspec.json.decode(f"[{value or ''}]"), float)
        return np.frombuffer(value or b"", ">f8").astype(float)


class AsArray(FunctionElement[NDArray[np.float64]]):
    """An aggregate: the rows' numbers, with NaN for NULL. A query's aggregates share one order."""

    type = _Doubles()
    inherit_cache = True


@compiles(AsArray)
def _as_array(element: AsArray, compiler: SQLCompiler, **options: Any) -> str:
    (clause,) = element.clauses
    number = compiler.process(clause, **options)
    if compiler.dialect.name == "postgresql":
        return f"string_agg(float8send(coalesce(({number})::float8, 'NaN')), '')"
    # SQLite's own text for a double drops digits.
    text = f"printf('%!.18e', {number})" if isinstance(clause.type, Double) else number
    return f"group_concat(CASE WHEN {number} IS NULL THEN 'null' ELSE {text} END)"


def insert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return _insert(connection.dialect.name, table)


@functools.cache  # so that a statement that is built on it can be cached too
def _insert(dialect_name: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if dialect_name == "sqlite" else postgresql.insert(table)


def notify_replicas(connection: Connection, topics: Sequence[str]) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            f"SELECT pg_notify('{SIGNAL_CHANNEL}', unnest($1::text[]))", (tuple(topics),)
        )


def lock_schema(connection: Connection) -> None:
    """Make replicas that start together migrate one after the other."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
