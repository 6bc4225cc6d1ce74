from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, Table, Text

from evalplane_server.access.tables import projects
from evalplane_server.db import Id, Moment, metadata

# A lease belongs to a stream, and covers every claim that names the stream.
streams = Table(
    "streams",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", ForeignKey(projects.c.id), nullable=False),
    Column("worker", Text, nullable=False),
    Column("process", BigInteger, nullable=False),
    Column("subjects", Text, nullable=False),  # names, with spaces between
    Column("pool", Text, nullable=False),
    Column("code_revision", Text, nullable=False),
    Column("lease", Double, nullable=False),
    Column("connected_at", Moment, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Index(None, "project_id", "worker"),
    sqlite_autoincrement=True,
)

# One row: when any server last looked for ended leases. A gap means that none was running.
expiry_clock = Table(
    "expiry_clock",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("checked_at", Moment, nullable=False),
)
