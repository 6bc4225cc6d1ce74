"""The tables of any schema, past or present, as the migrations make them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import BigInteger, Integer, MetaData, Table, event, inspect

from evalplane.errors import WrongState
from evalplane.free_text import quoted
from evalplane_server.db import migrations
from evalplane_server.db.transaction import Transaction


def tables_at(revision: str, holder: str) -> Sequence[Table]:
    """Each after those that it refers to. `holder` is what has that schema, for the error."""
    migrations.check_known(revision, holder)
    return _built(revision)


def drop(tx: Transaction, tables: Sequence[Table]) -> None:
    for table in [*reversed(tables), migrations.VERSION]:
        table.drop(tx.connection, checkfirst=True)


def columns_of(tables: Sequence[Table]) -> dict[str, list[str]]:
    return {str(table.name): [str(column.name) for column in table.c] for table in tables}


def columns_found(tx: Transaction, tables: Sequence[Table]) -> dict[str, list[str]]:
    found = inspect(tx.connection).get_multi_columns(filter_names=[table.name for table in tables])
    return {name: [column["name"] for column in columns] for (_, name), columns in found.items()}


def check_columns(tables: Sequence[Table], found: Mapping[str, list[str]], holder: str) -> None:
    wanted = columns_of(tables)
    if odd := [name for name in sorted({*wanted, *found}) if wanted.get(name) != found.get(name)]:
        raise WrongState(
            f"the table {quoted(odd[0])} in {holder} is not as its schema has it; "
            "use the build of evalplane that made it"
        )


@functools.cache
def _built(revision: str) -> Sequence[Table]:
    reflected, engine = MetaData(), sqlalchemy.create_engine("sqlite://")
    event.listen(reflected, "column_reflect", _fit_both_databases)
    with engine.connect() as connection:
        migrations.upgrade(connection, revision)
        reflected.reflect(connection, only=lambda name, _: name != migrations.VERSION.name)
    engine.dispose()
    return reflected.sorted_tables


def _fit_both_databases(_: object, __: Table, column: dict[str, Any]) -> None:
    kind = column["type"].as_generic()
    column["type"] = BigInteger() if isinstance(kind, Integer) else kind
