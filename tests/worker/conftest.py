import threading

import pytest

from tests.worker.desk import Desk
from tests.worker.scripted_server import ScriptedServer


@pytest.fixture
def server():
    scripted = ScriptedServer()
    yield scripted
    scripted.close()


@pytest.fixture
def gate():
    """What stuck functions wait for."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def desk(sqlite_endpoint):
    made = Desk(sqlite_endpoint)
    with made.plane:
        yield made
