"""A database of each release opens in this one. Until its release, a stored one can be remade."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from sqlalchemy import select, text, update
from standardwebhooks import Webhook

from evalplane_server import backups
from evalplane_server.backups import archive
from evalplane_server.db import Moment, metadata, migrations
from evalplane_server.webhooks.tables import outbox, webhooks
from tests.support import lived_in
from tests.support.raw import PATIENCE
from tests.support.sites import Site, webhook_receiver

STORED = sorted(Path(__file__).parent.glob("*.backup"))

LATER_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{head}"

def upgrade():
    op.add_column("versions", sa.Column("size", sa.Integer))
    op.execute("UPDATE versions SET size = length(content_json)")
"""


def ignore(*_):
    pass


def as_if_just_stored(tx, taken_at, webhook_url):
    """Or its sessions and trials would have run out by now."""
    age = tx.now() - taken_at
    for table in metadata.sorted_tables:
        if moments := {column: column + age for column in table.c if column.type is Moment}:
            tx.execute(update(table).values(moments))
    tx.execute(update(webhooks).values(url=webhook_url))
    tx.execute(update(outbox).values(due_at=0))


def cut_down(now, then):
    """Leave out the fields that a later release has added, and the times, which were moved."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {
            k: cut_down(now.get(k), v)
            for k, v in then.items()
            if not k.endswith("At") and k != "at"
        }
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(cut_down, now, then))
    return now


@pytest.mark.parametrize("backup", STORED, ids=lambda path: path.stem)
def test_stored_database_reads_whole_and_work_goes_on(backup, tmp_path, database_url):
    known = json.loads(gzip.decompress(backup.with_suffix(".json.gz").read_bytes()))
    past, site = lived_in.Past(**known["past"]), Site(tmp_path, database_url)
    with archive.opened(backup) as (header, _):
        backups.restore(tmp_path, database_url, backup, False, ignore)

    with webhook_receiver(204) as receiver:
        site.write(lambda tx: as_if_just_stored(tx, header.taken_at, receiver.url))
        with site.served(past.keys["admin"]) as api:
            then = known["read"]
            assert cut_down(lived_in.read_all(api), then) == cut_down(then, then)
            unsent = Webhook(past.webhook_secret).verify(*receiver.posts.get(timeout=PATIENCE))
            assert unsent["data"]["title"] == "Try this"
            lived_in.carry_on(api, past)


def test_older_schema_is_backed_up_as_it_is_and_migrated_on_restore(
    tmp_path, database_url, monkeypatch
):
    old, file = Site(tmp_path / "old"), tmp_path / "b"
    with old.served() as api:
        api.CreateVersion(subject=lived_in.DESK, content_json='"seven"')
    head = old.write(migrations.revision_of)
    later = shutil.copytree(migrations.FOLDER, tmp_path / "migrations")
    (later / "versions" / "9000_later.py").write_text(LATER_MIGRATION.format(head=head))
    monkeypatch.setattr(migrations, "FOLDER", later)

    assert backups.back_up(old.home.path, None, file, False, ignore).schema == head
    backups.restore(tmp_path / "new", database_url, file, False, ignore)

    sizes = select(text("size FROM versions"))
    assert Site(tmp_path / "new", database_url).write(lambda tx: tx.scalars(sizes)) == [7]
    assert backups.back_up(old.home.path, None, file, True, ignore).schema == head
