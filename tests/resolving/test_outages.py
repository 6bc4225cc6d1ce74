"""Resolving while the server is down, frozen or unwilling."""

import os
import signal
import stat
from pathlib import Path

import pytest

import evalplane
from evalplane import errors
from evalplane.connection import Endpoint
from evalplane.resolving import disk, resolver
from evalplane.v1.versions_pb2 import Version
from tests.resolving.waiting import SUBJECT, resolved
from tests.support.postgres import free_port

VERSION = Version(id=f"{SUBJECT}@7", content_json='"stored"')


@pytest.fixture
def nobody():
    return Endpoint(f"127.0.0.1:{free_port()}", "the-key")


def cached_files():
    return [path for path in Path(os.environ["EVALPLANE_CACHE_DIR"]).rglob("*") if path.is_file()]


def warnings(caplog):
    return [
        one.message
        for one in caplog.records
        if (one.name, one.levelname) == ("evalplane", "WARNING")
    ]


def test_outage_is_answered_from_what_is_known_and_heals(server, connect, caplog):
    early, late = connect(server.endpoint), connect(server.endpoint)
    early.create_version(SUBJECT, "live", live=True)
    early.resolve(SUBJECT)
    server.kill()

    assert resolved(early, source="memory").content == "live"
    from_disk = late.resolve(SUBJECT, bootstrap="code")
    assert (from_disk.source, from_disk.content) == ("disk", "live")
    assert from_disk.version_id == f"{SUBJECT}@1"
    new = late.resolve("harness:new", bootstrap="code")
    assert (new.source, new.content, new.version_id) == ("bootstrap", "code", None)
    with pytest.raises(errors.Unavailable):
        late.resolve("harness:nothing")

    server.start()
    assert resolved(late, "harness:new", source="server").content == "code"
    late.create_version(SUBJECT, "newer", live=True)
    resolved(early, content="newer", source="server")
    assert len(warnings(caplog)) == 2  # one for each client


def test_frozen_server_is_waited_for_once(server, connect, monkeypatch):
    plane = connect(server.endpoint)
    plane.get_project()
    server.process.send_signal(signal.SIGSTOP)

    assert plane.resolve(SUBJECT, bootstrap=1).source == "bootstrap"
    with monkeypatch.context() as patch:
        # A second wait would now raise.
        patch.setattr(resolver, "PATIENCE_SECONDS", float("inf"))
        assert plane.resolve(SUBJECT, bootstrap=1).source == "bootstrap"
        assert plane.resolve("harness:other", bootstrap=2).source == "bootstrap"

    server.process.send_signal(signal.SIGCONT)
    assert resolved(plane, "harness:other", source="server").content == 2


def test_revoked_key_leaves_the_last_known_version(plane, connect):
    plane.create_version(SUBJECT, "live", live=True)
    made = plane.create_key("app")
    app = connect(Endpoint(plane.endpoint.address, made.secret))
    app.resolve(SUBJECT)
    plane.revoke_key(made.key.id)

    assert resolved(app, source="memory").content == "live"


def test_app_without_a_key_runs_on_its_bootstrap(nobody, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    with evalplane.Client(nobody.address) as plane:
        assert plane.resolve(SUBJECT, bootstrap=1).source == "bootstrap"
        with pytest.raises(errors.Unauthenticated, match="EVALPLANE_API_KEY"):
            plane.resolve("harness:other")

    assert len(warnings(caplog)) == 1


def test_subject_that_the_server_does_not_know_leaves_the_cache(plane):
    disk.write(plane.endpoint, SUBJECT, VERSION)
    assert cached_files()

    with pytest.raises(errors.NotFound):
        plane.resolve(SUBJECT)
    assert not cached_files()


def test_cache_is_private_to_the_user_the_server_and_the_key(nobody, connect):
    disk.write(nobody, SUBJECT, VERSION)
    (file,) = cached_files()

    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    for endpoint, source in [
        (nobody, "disk"),
        (Endpoint(nobody.address, "another-key"), "bootstrap"),
        (Endpoint(f"127.0.0.1:{free_port()}", nobody.api_key), "bootstrap"),
    ]:
        assert connect(endpoint).resolve(SUBJECT, bootstrap=1).source == source


@pytest.mark.parametrize(
    "damage",
    [b"", b"\xff\xfe\xfd", b"[]", b'{"id": "x", "content_json": "{"}', b"[" * 100_000],
    ids=["empty", "binary", "shape", "content", "deep"],
)
def test_damaged_cache_is_passed_over(nobody, connect, damage):
    disk.write(nobody, SUBJECT, VERSION)
    cached_files()[0].write_bytes(damage)

    assert connect(nobody).resolve(SUBJECT, bootstrap=1).source == "bootstrap"


def test_unwritable_cache_harms_nothing(plane):
    Path(os.environ["EVALPLANE_CACHE_DIR"]).write_text("a file, where the folder should be")
    plane.create_version(SUBJECT, 1, live=True)

    assert plane.resolve(SUBJECT).source == "server"
