"""Alembic migrations. A revision is the number that starts its file's name."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, Table, inspect, select

from evalplane.errors import WrongState
from evalplane.free_text import quoted
from evalplane_server.db import dialect
from evalplane_server.db.transaction import Transaction

# Not Alembic's default, which the user's own app may have in the same database.
VERSION_TABLE = "evalplane_schema"
VERSION = Table(VERSION_TABLE, MetaData(), Column("version_num"))
FOLDER = Path(__file__).parent


def migrate(tx: Transaction) -> None:
    dialect.lock_schema(tx.connection)
    if (revision := revision_of(tx)) is not None:
        check_known(revision, "the database")
    if revision != _known()[-1]:
        upgrade(tx.connection, "head")


def revision_of(tx: Transaction) -> str | None:
    """The database's schema, or None if evalplane has never opened it."""
    return tx.scalar(select(VERSION)) if inspect(tx.connection).has_table(VERSION_TABLE) else None


def check_known(revision: str, holder: str) -> None:
    if revision not in (known := _known()):
        raise WrongState(
            f"{holder} has schema {quoted(revision)}, and this evalplane knows up to "
            f"{known[-1]}; upgrade evalplane"
        )


def upgrade(connection: Connection, revision: str) -> None:
    # Imported here, so that the usual start does not pay for it.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(settings, revision)


def _known() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))
