"""Run by Alembic, inside the transaction that `migrate` holds."""

from alembic import context

from evalplane_server.db.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
