"""Fills a database with a copy, in one transaction."""

import time
from dataclasses import dataclass

from sqlalchemy import Table, exc, literal, select

from evalplane.errors import InvalidInput, WrongState
from evalplane_server.access import audit
from evalplane_server.access.tables import audit_events, keys, projects, sign_ins
from evalplane_server.backups.contents import Contents
from evalplane_server.db import NOW, Transaction, dialect, migrations, revisions, whole
from evalplane_server.db.secrecy import reason
from evalplane_server.leases.tables import expiry_clock

# Several times the longest pause between a running server's looks for ended leases.
SILENCE_SECONDS = 2.0

# The rows that a server leaves when nobody uses it. Each start prints a link to the console.
_WHEN_UNUSED = {table.name: 1 for table in (projects, keys, audit_events, expiry_clock)}
_WHEN_UNUSED[sign_ins.name] = 1000


@dataclass(frozen=True)
class _Operator:
    project_id: int
    actor: str = "an operator of the database"


def make_room(tx: Transaction, name: str, replace: bool, advice: str) -> bool:
    """Drop evalplane's tables, if nothing is lost or `replace` allows it. Say if there were any."""
    dialect.lock_schema(tx.connection)
    revision = migrations.revision_of(tx)
    if revision is None:
        return False
    tables = revisions.tables_at(revision, name)
    if not replace and (used := [table.name for table in tables if _is_used(tx, table)]):
        raise WrongState(f"{name} holds data already ({', '.join(used[:4])}); {advice}")
    if tx.connection.dialect.name != "sqlite" and _is_served(tx):
        raise WrongState(f"a server is running on {name}; stop every one first")
    revisions.drop(tx, tables)
    return True


def load(tx: Transaction, contents: Contents, source: str, action: str, detail: str) -> None:
    """Into an empty database: at the copy's own schema, and then migrated as any other would be."""
    header = contents.header
    tables = revisions.tables_at(header.revision, source)
    by_name = {table.name: table for table in tables}
    migrations.upgrade(tx.connection, header.revision)
    for batch in contents.batches:
        try:
            tx.insert_rows(by_name[batch.table], batch.rows)
        except (exc.DataError, exc.IntegrityError) as refusal:
            raise InvalidInput(
                f"a row of {batch.table} in {source} was refused: {reason(refusal)}"
            ) from None
    whole.carry_on(tx, tables, header.last_ids)
    migrations.migrate(tx)
    for project_id in tx.scalars(select(projects.c.id).order_by(projects.c.id)):
        audit.record(tx, _Operator(project_id), action, "database", detail)


def _is_used(tx: Transaction, table: Table) -> bool:
    harmless = _WHEN_UNUSED.get(table.name, 0)
    return tx.first(select(literal(1)).select_from(table).offset(harmless).limit(1)) is not None


def _is_served(tx: Transaction) -> bool:
    """On SQLite the data directory's lock answers this."""
    last_look = select(expiry_clock.c.checked_at, NOW - expiry_clock.c.checked_at)
    before = tx.first(last_look)
    if before is not None and before[1] >= SILENCE_SECONDS:
        return False
    time.sleep(SILENCE_SECONDS - max(before[1], 0) if before else SILENCE_SECONDS)
    return bool(tx.scalar(last_look) != (before[0] if before else None))
