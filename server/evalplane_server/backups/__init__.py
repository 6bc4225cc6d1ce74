"""Copies a whole database: to a file, from a file, or from SQLite to PostgreSQL."""

from evalplane_server.backups.copying import Copied, back_up, move, restore, verify

__all__ = ["Copied", "back_up", "move", "restore", "verify"]
