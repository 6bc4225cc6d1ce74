import functools
import shutil
from types import SimpleNamespace

import pytest

from evalplane.cli import run
from evalplane_server.backups import loading
from tests.cli.conftest import cli  # noqa: F401
from tests.support import lived_in
from tests.support.sites import Site, webhook_receiver


@pytest.fixture(scope="package")
def used(request, tmp_path_factory):
    """Gives a stopped site of either kind that has a past, with its backup. Leave it as it is."""

    @functools.cache
    def of_kind(kind):
        folder = tmp_path_factory.mktemp("used")
        url = request.getfixturevalue("postgres").new_database() if kind == "postgres" else None
        site, backup = Site(folder / "home", url), folder / "used.backup"
        with site.served() as api:
            past = lived_in.live_in(api, receiver.url)
            read = lived_in.read_all(api)
        assert run(["database", "backup", str(backup), *site.options]) == 0
        return SimpleNamespace(site=site, past=past, read=read, backup=backup, dump=site.dump())

    with webhook_receiver(503) as receiver:
        yield of_kind


@pytest.fixture
def source(used, capsys):
    made = used("sqlite")
    capsys.readouterr()
    return made


@pytest.fixture
def movable(source, tmp_path):
    return Site(shutil.copytree(source.site.home.path, tmp_path / "movable"))


@pytest.fixture
def target(tmp_path, database_url):
    return Site(tmp_path / "target", database_url)


@pytest.fixture
def short_silence(monkeypatch):
    """For tests whose servers have all stopped."""
    monkeypatch.setattr(loading, "SILENCE_SECONDS", 0.01)
