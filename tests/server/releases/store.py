"""Stores a database of this release, for later ones to migrate. `make stored-database` runs it."""

import dataclasses
import gzip
import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from evalplane_server import backups
from tests.support import lived_in
from tests.support.sites import Site, webhook_receiver


def store(backup):
    with tempfile.TemporaryDirectory() as folder, webhook_receiver(503) as receiver:
        site = Site(Path(folder))
        with site.served() as api:
            past = lived_in.live_in(api, receiver.url)
            read = lived_in.read_all(api)
        copied = backups.back_up(site.home.path, None, backup, True, lambda *_: None)
    backup.chmod(0o644)
    known = json.dumps({"past": dataclasses.asdict(past), "read": read}, indent=1)
    backup.with_suffix(".json.gz").write_bytes(gzip.compress(known.encode(), mtime=0))
    return copied.rows


if __name__ == "__main__":
    file = Path(__file__).parent / f"{version('evalplane')}.backup"
    rows = store(file)
    print(f"Stored {sum(rows.values()):,} rows in {file.name}.")
    print("Tables without any:", ", ".join(name for name in rows if not rows[name]) or "none")
