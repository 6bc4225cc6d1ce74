from sqlalchemy import Boolean, Column, ForeignKey, Index, LargeBinary, Table, Text, select

from evalplane_server.db import Id, Moment, Transaction, metadata

projects = Table(
    "projects",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("created_at", Moment, nullable=False),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", ForeignKey(projects.c.id), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("roles", Text, nullable=False),  # names, with spaces between
    Column("prefix", Text, nullable=False),
    Column("secret_hash", LargeBinary, nullable=False, unique=True),
    Column("created_at", Moment, nullable=False),
    Column("revoked_at", Moment),
)

# The console's one-time links and sessions.
sign_ins = Table(
    "sign_ins",
    metadata,
    Column("secret_hash", LargeBinary, primary_key=True),
    Column("key_id", ForeignKey(keys.c.id), nullable=False),
    Column("is_link", Boolean, nullable=False),
    Column("expires_at", Moment, nullable=False, index=True),
)

audit_events = Table(
    "audit_events",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", ForeignKey(projects.c.id), nullable=False),
    Column("at", Moment, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Index(None, "project_id", "id"),
    Index(None, "project_id", "target", "id"),
)

# The answers to requests that carried a request id.
answers = Table(
    "answers",
    metadata,
    Column("key_id", ForeignKey(keys.c.id), primary_key=True),
    Column("request_id", Text, primary_key=True),
    Column("request_hash", LargeBinary, nullable=False),
    Column("answer", LargeBinary),
    Column("created_at", Moment, nullable=False, index=True),
)


def lock_project(tx: Transaction, project_id: int) -> None:
    """Changes to one project's keys and policies happen one at a time."""
    tx.execute(
        select(projects.c.id).where(projects.c.id == project_id).with_for_update(key_share=True)
    )
