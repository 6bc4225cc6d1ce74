import pytest

from tests.console.reader import serving
from tests.server.proposals.conftest import Desk, seeded  # noqa: F401


@pytest.fixture
def console(tmp_path):
    with serving(tmp_path / "server") as running:
        yield running


@pytest.fixture
def api(console):
    return console.api


@pytest.fixture
def admin(console):
    return console.reader()


@pytest.fixture
def desk(api):
    return Desk(api)


@pytest.fixture
def waiting(desk):
    """A proposal that has passed its gates, under a policy of review."""
    desk.dataset()
    desk.policy('autonomy = "review"')
    return desk.decide({"skill": 90}, title="Raise the skill")
