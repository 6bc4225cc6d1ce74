import functools
import json
import resource
import stat
import subprocess
import tracemalloc
from pathlib import Path

import msgspec
import pytest
from sqlalchemy import Boolean, Double, LargeBinary, Text, func, insert, select, text

from evalplane_server import backups
from evalplane_server.backups import archive, reading
from evalplane_server.backups.contents import Batch, Contents
from evalplane_server.datasets.tables import datasets, items
from evalplane_server.db import metadata, migrations, revisions
from evalplane_server.versions.tables import versions
from tests.support import lived_in
from tests.support.postgres import find_programs, free_port
from tests.support.processes import EVALPLANE, ServerProcess
from tests.support.raw import SUBJECT, item, refused
from tests.support.sites import Site
from tests.support.spans import send, span

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def without_own_event(dump, action):
    events = [row for row in dump["audit_events"] if f"'{action}'" not in row]
    assert len(dump["audit_events"]) - len(events) == len(dump["projects"])
    return dump | {"audit_events": events}


def check_that_work_goes_on(site, source):
    with site.served(source.past.keys["admin"]) as api:
        assert lived_in.read_all(api) == source.read
        with refused("UNAUTHENTICATED"):
            api.with_key(source.past.keys["revoked"]).GetProject()
        (kept,) = api.ListWebhooks().webhooks
        deleted_id = kept.id + 1
        assert api.CreateWebhook(url=kept.url).webhook.id == deleted_id + 1
        lived_in.carry_on(api, source.past)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_backup_of_either_database_restores_whole_to_either(cli, used, target, kind):
    source = used(kind)

    assert cli("database restore", source.backup, *target.options).code == 0

    assert without_own_event(target.dump(), "database.restore") == source.dump
    assert stat.S_IMODE(source.backup.stat().st_mode) == 0o600
    check_that_work_goes_on(target, source)


@on_postgres
def test_move_carries_everything_and_retires_the_old_file(cli, source, movable, database_url):
    moved = Site(movable.home.path, database_url)

    printed = cli("database move --json", *moved.options).json

    assert printed["rows"] == {name: len(rows) for name, rows in source.dump.items()}
    assert without_own_event(moved.dump(), "database.move") == source.dump
    check_that_work_goes_on(moved, source)
    assert f"has moved to {database_url}" in cli("database backup b", *movable.options).error
    Path(f"{movable.home.database_file}.moved").unlink()
    assert movable.dump() == source.dump


@on_postgres
def test_every_declared_table_and_column_makes_the_round_trip(cli, target, tmp_path, monkeypatch):
    """Whether or not any other test fills it."""
    values = {Boolean: True, Double: 0.1 + 0.2, LargeBinary: b"\x00\xff", Text: "\\N\t\r\n'é😀"}

    def fill(tx):
        for table in metadata.sorted_tables:
            assert table.primary_key, f"{table.name} cannot be read in batches"
            row = {column.name: values.get(type(column.type), 1) for column in table.c}
            tx.execute(insert(table).values(row))
        tx.execute(items.update().values(id=2**62 + 1))

    first, last = Site(tmp_path / "first"), Site(tmp_path / "last")
    first.write(fill)
    monkeypatch.setattr("evalplane_server.access.audit.record", lambda *_: None)

    assert cli("database move --json", *first.options, "--database", target.url).code == 0
    assert cli("database backup b --json", *target.options).code == 0
    assert cli("database restore b --json", *last.options).code == 0

    Path(f"{first.home.database_file}.moved").unlink()
    assert first.dump() == target.dump() == last.dump()


@on_postgres
def test_awkward_items_make_the_round_trip(cli, public_data, target, monkeypatch):
    file = public_data / "awkward_items.jsonl"
    assert cli(f"dataset import --json --name odd --subject {SUBJECT}", file).code == 0
    exported = cli("dataset export odd").out
    assert len(exported.splitlines()) == 8

    assert cli("database move --json --database", target.url).code == 0
    monkeypatch.setenv("EVALPLANE_DATABASE", target.url)
    assert cli("dataset export odd").out == exported

    assert cli("database backup b --json").code == 0
    monkeypatch.delenv("EVALPLANE_DATABASE")
    assert cli("database restore b --replace --json").code == 0
    assert cli("dataset export odd").out == exported


def test_backup_is_one_snapshot_while_the_server_writes(target, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH_ROWS", 7)
    file, copy = tmp_path / "b", Site(tmp_path / "copy")
    with target.served() as api:
        api.import_items([item(n) for n in range(30)])

        @functools.cache
        def write_during(table):
            api.import_items([item(f"during {table}")])

        backups.back_up(
            target.home.path, target.url, file, False, lambda name, _: write_during(name)
        )
        assert api.GetDataset(dataset="cases").dataset.dev_items > 35

    backups.restore(copy.home.path, None, file, False, lambda *_: None)
    counts = select(datasets.c.dev_items, select(func.count(items.c.id)).scalar_subquery())
    assert copy.write(lambda tx: tuple(tx.one(counts))) == (30, 30)


def test_memory_does_not_grow_with_large_rows_that_follow_small_ones(target, tmp_path):
    def add_versions(tx):
        for number in range(2, 200):
            content = json.dumps("x" * (2**20 if number >= 100 else 1))
            first = tx.one(select(versions).filter_by(number=1))._asdict()
            tx.execute(insert(versions).values(first | {"number": number, "content_json": content}))

    with target.served() as api:
        api.CreateVersion(subject=SUBJECT, content_json="1")
    target.write(add_versions)
    revisions.tables_at(target.write(migrations.revision_of), "")

    tracemalloc.start()
    try:
        backups.back_up(target.home.path, target.url, tmp_path / "b", False, lambda *_: None)
        copied = backups.restore(tmp_path / "copy", None, tmp_path / "b", False, lambda *_: None)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert copied.rows["versions"] == 199
    assert peak < 40 * 2**20


def rewritten(file, change_header=None, change_batches=list):
    with archive.opened(file) as (header, batches):
        header = msgspec.structs.replace(header, **change_header or {})
        archive.write(Path("edited"), Contents(header, change_batches(batches)))
    return Path("edited").read_bytes()


def spoiled_files(file):
    whole = file.read_bytes()
    frames, start = [], whole.index(b"\n") + 1
    while start < len(whole):
        frames.append(
            whole[start : (start := start + 4 + int.from_bytes(whole[start : start + 4]))]
        )
    flipped = bytearray(whole)
    flipped[-len(frames[-1]) - 20] ^= 1
    yield "is no backup", b""
    yield "is no backup", b"SQLite format 3\x00" + whole
    yield "newer evalplane", whole.replace(b"backup 1", b"backup 2", 1)
    yield 'schema "9999"', rewritten(file, {"revision": "9999"})
    yield "not as its schema has it", rewritten(file, {"columns": {}})
    for end in (17, 30, len(whole) // 2, -len(frames[-1]), -1):
        yield "cut short", whole[:end]
    yield "damaged", bytes(flipped)
    yield "damaged", whole.replace(frames[-2], b"")
    yield "damaged", whole + b"more"
    yield "damaged", rewritten(file, None, lambda rest: [*rest, Batch("pg_authid", [(1,)])])


@pytest.mark.usefixtures("short_silence")
def test_spoiled_file_is_refused_by_name_and_nothing_changes(cli, source, target):
    with target.served() as api:
        api.CreateVersion(subject=SUBJECT, content_json='"precious"')
    before = target.dump()

    for saying, spoiled in spoiled_files(source.backup):
        Path("spoiled.backup").write_bytes(spoiled)
        for verb, more in (("verify", []), ("restore --replace", target.options)):
            error = cli(f"database {verb} spoiled.backup", *more).error
            assert saying in error
            assert "spoiled.backup" in error

    Path("twice").write_bytes(rewritten(source.backup, None, lambda rest: [*rest] * 2))
    assert "in twice was refused" in cli("database restore twice --replace", *target.options).error
    assert target.dump() == before
    with target.served() as api:
        assert api.CreateKey(roles=["ROLE_APP"]).key.id == 2


@pytest.mark.usefixtures("short_silence")
def test_restore_replaces_data_only_when_told_to_and_only_its_own_tables(cli, source, target):
    with target.served() as api:
        api.CreateVersion(subject=SUBJECT, content_json='"precious"')
    target.write(lambda tx: tx.execute(text("CREATE TABLE orders AS SELECT 7 AS total")))
    before = target.dump()

    assert "pass --replace" in cli("database restore", source.backup, *target.options).error
    assert target.dump() == before

    assert "is gone" in cli("database restore --replace", source.backup, *target.options).err
    assert without_own_event(target.dump(), "database.restore") == source.dump
    assert target.write(lambda tx: tx.scalar(text("SELECT total FROM orders"))) == 7


def test_restore_under_a_running_server_is_refused(cli, source, target, monkeypatch):
    monkeypatch.setattr("evalplane_server.serving.home._LOCK_PATIENCE_SECONDS", 0)
    with target.served() as api:
        assert "stop" in cli("database restore --replace", source.backup, *target.options).error
        assert not api.ListSubjects().subjects


@on_postgres
@pytest.mark.usefixtures("short_silence")
def test_move_takes_the_place_of_a_first_start_and_says_so(cli, source, movable, target):
    with target.served():
        pass

    assert "is gone" in cli("database move", *movable.options, "--database", target.url).err

    assert without_own_event(target.dump(), "database.move") == source.dump


@on_postgres
@pytest.mark.parametrize(
    "use",
    [lambda api: api.CreateProject(name="theirs"), lambda api: api.CreateKey(roles=["ROLE_APP"])],
)
def test_move_to_a_database_in_use_is_refused(cli, source, movable, target, use):
    with target.served() as api:
        use(api)
    before = target.dump()

    refusal = cli("database move", *movable.options, "--database", target.url).error

    assert "cannot be merged" in refusal
    assert target.dump() == before
    assert cli("database backup b", *movable.options).code == 0


@on_postgres
def test_move_from_under_a_running_server_is_refused(cli, movable, target, monkeypatch):
    monkeypatch.setattr("evalplane_server.serving.home._LOCK_PATIENCE_SECONDS", 0)
    with movable.served():
        assert "stop it" in cli("database move", *movable.options, "--database", target.url).error


@on_postgres
def test_restore_to_a_named_directory_never_goes_to_the_environments_database(
    cli, source, target, monkeypatch
):
    monkeypatch.setenv("EVALPLANE_DATABASE", target.url)

    refusal = cli("database restore --replace --data-dir drill", source.backup)

    assert (refusal.code, "EVALPLANE_DATABASE" in refusal.err) == (2, True)
    assert "holds no evalplane" in cli("database backup b").error
    assert cli("database restore", source.backup, *target.options).code == 0


@pytest.mark.parametrize(
    "command",
    ["database move", "database backup b", "database restore b --replace", "serve --lease 2h"],
)
def test_empty_url_from_an_unset_variable_does_not_mean_sqlite(cli, command):
    refusal = cli(command, "--database", "")
    assert (refusal.code, "is empty" in refusal.err) == (2, True)


@on_postgres
def test_backup_does_not_take_a_sqlite_file_that_the_server_has_left(cli, movable, database_url):
    with ServerProcess(movable.home.path, database_url):
        assert f"used {database_url}" in cli("database backup b", *movable.options).error
    with ServerProcess(movable.home.path, None):
        assert cli("database backup b", *movable.options).code == 0


def test_late_span_of_a_holdout_run_that_a_restore_forgot_is_not_productions(cli, tmp_path):
    site, restored = Site(tmp_path / "site"), Site(tmp_path / "restored")
    with site.served() as api:
        assert cli("database backup b", *site.options).code == 0
        api.experiment(1, split="SPLIT_HOLDOUT")
        (run,) = api.worker().claim_now()
    assert cli("database restore b", *restored.options).code == 0

    with restored.served(api.endpoint.api_key) as api:
        assert send(api, span(1, run.trace_id)).rejected_spans == 1
        assert not send(api, span(1, bytes(8) + run.trace_id[8:])).rejected_spans  # a 64-bit id


def test_backup_of_nothing_is_refused_and_makes_nothing(cli, target, tmp_path):
    assert " no " in cli("database backup b", *target.options).error
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("password", ["hunter2", "x@hunter2", "x@{at}/hunter2"])
def test_error_shows_no_password(cli, password):
    at = f"127.0.0.1:{free_port()}"
    url = f"postgresql://user:{password.format(at=at)}@{at}/none"
    assert "hunter2" not in cli("database backup b --database", url).error


def test_backup_overwrites_only_a_backup_and_only_when_told_to(cli, movable):
    database = movable.home.database_file
    assert "is no backup" in cli("database backup --replace", database, *movable.options).error
    assert "cannot write" in cli("database backup nowhere/b", *movable.options).error
    assert cli("database backup b", *movable.options).code == 0
    assert "--replace" in cli("database backup b", *movable.options).error
    assert cli("database backup b --replace --json", *movable.options).json["replaced"]


def test_backup_that_runs_out_of_room_leaves_the_last_one(cli, movable, tmp_path):
    (tmp_path / "backups").mkdir()
    file = tmp_path / "backups" / "b"
    assert cli("database backup --json", file, *movable.options).code == 0
    last = file.read_bytes()
    movable.write(lambda tx: tx.execute(text("UPDATE spans SET otlp = randomblob(5000)")))
    command = [*EVALPLANE, "database", "backup", file, "--replace", *movable.options]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as backing_up:
        resource.prlimit(backing_up.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        assert f"cannot write {file}: File too large" in backing_up.stderr.read()

    assert [each.read_bytes() for each in file.parent.iterdir()] == [last]


@on_postgres
def test_pg_dump_is_a_whole_backup_too(used, target):
    source, programs = used("postgres"), find_programs()
    dumped = subprocess.check_output([programs / "pg_dump", "--format=custom", source.site.url])

    subprocess.run(
        [programs / "pg_restore", "--single-transaction", "--dbname", target.url],
        input=dumped,
        check=True,
    )

    assert target.dump() == source.dump
    check_that_work_goes_on(target, source)
