"""Backup, restore and move. Each is done whole, or changes nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evalplane.data_dir import DataDir
from evalplane.errors import NotFound
from evalplane_server.backups import archive, loading, reading
from evalplane_server.backups.contents import Batch, Contents
from evalplane_server.db import Transaction, moved, revisions
from evalplane_server.db.whole import Store
from evalplane_server.fields import timestamp
from evalplane_server.serving import home

OnRows = Callable[[str, int], None]
"""Told each table as it is copied, and the rows of all tables so far."""


@dataclass
class Copied:
    source: str
    target: str | None
    schema: str = ""
    taken_at: str = ""
    rows: dict[str, int] = field(default_factory=dict)
    replaced: bool = False

    def counting(self, contents: Contents, on_rows: OnRows) -> Contents:
        header = contents.header
        revisions.check_columns(
            revisions.tables_at(header.revision, self.source), header.columns, self.source
        )
        self.schema, self.rows = header.revision, dict.fromkeys(header.columns, 0)
        if taken_at := timestamp(int(header.taken_at)):
            self.taken_at = taken_at.ToJsonString()

        def batches() -> Iterator[Batch]:
            for batch in contents.batches:
                yield batch
                self.rows[batch.table] += len(batch.rows)
                on_rows(batch.table, sum(self.rows.values()))

        return Contents(header, batches())


def back_up(data_dir: Path, url: str | None, file: Path, replace: bool, on_rows: OnRows) -> Copied:
    """Servers may go on running and writing."""
    directory = DataDir(data_dir)
    source = _existing(directory, url)
    if not url:
        moved.check_not_left_aside(directory.database_file)
    copied = Copied(source.name, str(file), replaced=file.exists())
    archive.check_destination(file, replace)
    source.read(
        lambda tx: archive.write(
            file, copied.counting(reading.contents_of(tx, source.name), on_rows)
        )
    )
    return copied


def verify(file: Path, on_rows: OnRows) -> Copied:
    copied = Copied(str(file), None)
    with archive.opened(file) as contents:
        for _ in copied.counting(contents, on_rows).batches:
            pass
    return copied


def restore(data_dir: Path, url: str | None, file: Path, replace: bool, on_rows: OnRows) -> Copied:
    directory = DataDir(data_dir)
    target = Store(url, directory.database_file)
    copied = Copied(str(file), target.name)
    with archive.opened(file) as stored:
        contents = copied.counting(stored, on_rows)

        def fill(tx: Transaction) -> None:
            advice = "restore to a new database, or pass --replace to delete what is there"
            copied.replaced = loading.make_room(tx, target.name, replace, advice)
            detail = f"from a backup of {copied.taken_at}"
            loading.load(tx, contents, copied.source, "database.restore", detail)

        if url:
            target.write(fill)
        else:
            with home.occupied(directory, may_share=False):
                target.write(fill)
                moved.unmark(directory.database_file)
    return copied


def move(data_dir: Path, url: str, on_rows: OnRows) -> Copied:
    """Every project moves, with its ids, so the target can hold no others."""
    directory = DataDir(data_dir)
    source, target = _existing(directory, None), Store(url, directory.database_file)
    copied = Copied(source.name, target.name)

    def fill(tx: Transaction, contents: Contents) -> None:
        advice = "two databases cannot be merged, as their ids clash, so move to a new one"
        copied.replaced = loading.make_room(tx, target.name, False, advice)
        loading.load(tx, contents, source.name, "database.move", "from SQLite to PostgreSQL")

    def send(tx: Transaction) -> None:
        contents = copied.counting(reading.contents_of(tx, source.name), on_rows)
        target.write(lambda target_tx: fill(target_tx, contents))

    with home.occupied(directory, may_share=False):
        source.read(send)
        moved.mark(directory.database_file, target.name)
    return copied


def _existing(directory: DataDir, url: str | None) -> Store:
    if not url:
        moved.check_still_here(directory.database_file)
        if not directory.database_file.exists():
            raise NotFound(f"there is no {directory.database_file}; see --data-dir and --database")
    return Store(url, directory.database_file)
