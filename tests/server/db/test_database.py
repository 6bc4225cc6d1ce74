import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from evalplane.errors import InvalidInput, Unavailable, WrongState
from evalplane_server.db import engines, metadata
from evalplane_server.db.migrations import VERSION_TABLE
from evalplane_server.serving import ServerSettings, embedded
from tests.support.postgres import free_port


def test_migrations_build_the_tables_that_the_code_declares(backstage):

    def differences(tx):
        context = MigrationContext.configure(tx.connection, opts={"version_table": VERSION_TABLE})
        return compare_metadata(context, metadata)

    assert backstage.write(differences) == []


def test_newer_schema_is_refused(backstage, database_url, tmp_path):
    backstage.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))

    with pytest.raises(WrongState, match=r"schema .9999.*upgrade evalplane"):
        start(ServerSettings(tmp_path / "server", database_url=database_url))


@pytest.mark.parametrize("database_url", [None])
def test_sqlite_syncs_every_commit(backstage):
    assert backstage.rows(text("PRAGMA synchronous")) == [(2,)]
    assert backstage.rows(text("PRAGMA journal_mode")) == [("wal",)]


def test_unusable_database_is_one_line_without_the_password(tmp_path):
    with pytest.raises(InvalidInput, match="postgresql://"):
        start(ServerSettings(tmp_path, database_url="mysql://user:hunter2@localhost/db"))
    with pytest.raises(Unavailable) as caught:
        start(
            ServerSettings(tmp_path, database_url=f"postgres://u:hunter2@127.0.0.1:{free_port()}/d")
        )
    assert "hunter2" not in str(caught.value)
    (tmp_path / "evalplane.db").write_text("not a database, but long enough to be read as one" * 99)
    with pytest.raises(Unavailable, match="not a database"):
        start(ServerSettings(tmp_path))


def start(settings):
    with embedded(settings):
        pass


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_server_that_freezes_in_a_transaction_loses_its_locks(backstage, monkeypatch):
    monkeypatch.setitem(engines._SETTINGS, "idle_in_transaction_session_timeout", "1s")
    backstage.rows(text("SELECT 1"))
    has_lock, other_has_it = threading.Event(), threading.Event()

    def frozen(tx):
        tx.execute(text("LOCK projects"))
        has_lock.set()
        other_has_it.wait(30)
        tx.execute(text("SELECT 1"))

    with ThreadPoolExecutor(1) as pool:
        thawed = pool.submit(backstage.write, frozen)
        has_lock.wait()
        backstage.execute(text("LOCK projects"))
        other_has_it.set()
        with pytest.raises(Unavailable):
            thawed.result()
