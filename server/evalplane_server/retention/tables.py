from sqlalchemy import BigInteger, Column, Table

from evalplane_server.db import metadata

# Experiments whose own row has gone, and whose runs and traces are still being deleted.
remains = Table(
    "remains",
    metadata,
    Column("pruned_id", BigInteger, primary_key=True, autoincrement=False),
)
