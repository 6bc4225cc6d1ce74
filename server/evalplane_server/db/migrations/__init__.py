"""Alembic migrations. A revision is the number that starts its file's name."""

from pathlib import Path

from sqlalchemy import column, inspect, select, table

from evalplane.errors import WrongState
from evalplane_server.db import dialect
from evalplane_server.db.transaction import Transaction

# Not Alembic's default, which the user's own app may have in the same database.
VERSION_TABLE = "evalplane_schema"
_FOLDER = Path(__file__).parent


def migrate(tx: Transaction) -> None:
    dialect.lock_schema(tx.connection)
    known = sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))
    if inspect(tx.connection).has_table(VERSION_TABLE):
        current = tx.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
        if current == known[-1]:
            return
        if current not in known:
            raise WrongState(
                f"the database has schema {current}, and this evalplane knows up to {known[-1]}; "
                "upgrade evalplane"
            )

    # Imported here, so that the usual start does not pay for it.
    from alembic import command, config

    settings = config.Config(attributes={"connection": tx.connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, "head")
