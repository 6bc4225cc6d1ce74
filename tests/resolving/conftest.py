import pytest

import evalplane
from evalplane.resolving import resolver
from tests.resolving.waiting import PATIENCE
from tests.support.processes import ServerProcess


@pytest.fixture
def connect():
    clients = []

    def connected(endpoint):
        clients.append(evalplane.Client(endpoint.address, endpoint.api_key))
        return clients[-1]

    yield connected
    for client in clients:
        client.close()


@pytest.fixture
def patient(monkeypatch):
    """So that a busy machine does not pass for an outage."""
    monkeypatch.setattr(resolver, "PATIENCE_SECONDS", PATIENCE)


@pytest.fixture
def plane(sqlite_endpoint, connect):
    return connect(sqlite_endpoint)


@pytest.fixture
def server(tmp_path):
    with ServerProcess(tmp_path / "server", None) as running:
        yield running
