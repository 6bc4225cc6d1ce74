"""Transactions on SQLite or PostgreSQL, and the signals that follow their commits."""

from evalplane_server.db.batches import Change, Outdated
from evalplane_server.db.database import Database, open_database
from evalplane_server.db.dialect import NOW, among, keyed
from evalplane_server.db.schema import Id, Moment, metadata
from evalplane_server.db.transaction import Row, Transaction, Upsert

__all__ = [
    "NOW",
    "Change",
    "Database",
    "Id",
    "Moment",
    "Outdated",
    "Row",
    "Transaction",
    "Upsert",
    "among",
    "keyed",
    "metadata",
    "open_database",
]
