from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from evalplane_server.db import Moment, metadata
from evalplane_server.subjects import subjects

versions = Table(
    "versions",
    metadata,
    Column("subject_id", ForeignKey(subjects.c.id), primary_key=True),
    Column("number", Integer, primary_key=True),
    # Sessions that were given this version in an earlier epoch must leave it.
    Column("revoked_in", Integer, nullable=False),
    Column("note", Text, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("content_json", Text, nullable=False),
)
