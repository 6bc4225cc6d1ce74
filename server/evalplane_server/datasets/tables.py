from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
)

from evalplane_server.access.tables import projects
from evalplane_server.db import Id, Moment, metadata
from evalplane_server.subjects import subjects

datasets = Table(
    "datasets",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", ForeignKey(projects.c.id), nullable=False),
    Column("subject_id", ForeignKey(subjects.c.id), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("holdout_fraction", Double, nullable=False),
    Column("revision", BigInteger, nullable=False),  # rises with every change to the items
    Column("dev_items", BigInteger, nullable=False),
    Column("holdout_items", BigInteger, nullable=False),
    Column("archived", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    UniqueConstraint("project_id", "name"),
)


def _item_columns() -> list[Column[Any]]:
    return [
        Column("split", SmallInteger, nullable=False),
        Column("required", Boolean, nullable=False),
        Column("identity", LargeBinary, nullable=False),  # the hash of the id, or else of the input
        Column("input_hash", LargeBinary, nullable=False),  # key order aside
        Column("content_hash", LargeBinary, nullable=False),
        Column("draw", BigInteger, nullable=False),  # 31 bits of the input's hash, to shuffle by
        Column("size", Integer, nullable=False),
        Column("label", Text, nullable=False),  # the user's id
        Column("tags", Text, nullable=False),  # each one between two line breaks
        Column("input_json", Text, nullable=False),
        Column("expected_json", Text),
    ]


# A replaced or archived item is retired, not deleted, because experiments keep theirs.
# The large tables have no foreign keys, which would cost a look-up per row.
items = Table(
    "items",
    metadata,
    Column("id", Id, primary_key=True),
    Column("dataset_id", BigInteger, nullable=False),
    Column("added_in", BigInteger, nullable=False),
    Column("retired_in", BigInteger),
    *_item_columns(),
    Index(None, "dataset_id", "id"),
    Index(None, "identity", "dataset_id"),
)

# One row per input that a subject has ever had, so that none can be in both splits.
input_splits = Table(
    "input_splits",
    metadata,
    Column("input_hash", LargeBinary, primary_key=True),
    Column("subject_id", BigInteger, primary_key=True),
    Column("split", SmallInteger, nullable=False),
    Column("arrived_at", Moment, nullable=False),
    sqlite_with_rowid=False,
)

# An import gathers here in short transactions, unseen, and is merged in one.
uploads = Table(
    "uploads",
    metadata,
    Column("id", Id, primary_key=True),
    Column("started_at", Moment, nullable=False),
    sqlite_autoincrement=True,
)

uploaded_items = Table(
    "uploaded_items",
    metadata,
    Column("upload_id", BigInteger, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("line", BigInteger, nullable=False),
    Column("named_split", SmallInteger, nullable=False),
    *_item_columns(),
)
