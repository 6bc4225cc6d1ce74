import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.postgres import find_programs, throwaway_postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

NO_POSTGRES = "PostgreSQL is not installed, so every test on it was SKIPPED"


def pytest_configure(config):
    if os.environ.get("EVALPLANE_TEST_REQUIRE_POSTGRES") and not find_programs():
        raise pytest.UsageError("PostgreSQL is required here, and is not installed")


def pytest_terminal_summary(terminalreporter):
    if not find_programs():
        terminalreporter.write_sep("!", NO_POSTGRES, red=True, bold=True)


@pytest.fixture(autouse=True)
def no_ambient_server(monkeypatch, tmp_path):
    monkeypatch.setenv("EVALPLANE_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("ADDRESS", "API_KEY", "CA_FILE", "DATABASE"):
        monkeypatch.delenv(f"EVALPLANE_{name}", raising=False)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are no part of the repository."""
    beside_checkout = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("EVALPLANE_TEST_DATA", beside_checkout))
    if not folder.is_dir():
        pytest.skip("no public data sets; name their folder in EVALPLANE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        pytest.skip(NO_POSTGRES)
    with throwaway_postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """A new, empty database of each kind. None is SQLite in the data directory."""
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def endpoint(tmp_path, database_url):
    """A real server in this process, on each database, with its admin key."""
    from evalplane_server.serving import ServerSettings, embedded

    with embedded(ServerSettings(tmp_path / "server", database_url=database_url)) as running:
        yield running


@pytest.fixture
def sqlite_endpoint(tmp_path):
    """As `endpoint`, for tests of what lies on the client's side of the wire."""
    from evalplane_server.serving import ServerSettings, embedded

    with embedded(ServerSettings(tmp_path / "server")) as running:
        yield running
