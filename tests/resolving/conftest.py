import pytest

import evalplane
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
def plane(sqlite_endpoint, connect):
    return connect(sqlite_endpoint)


@pytest.fixture
def server(tmp_path):
    with ServerProcess(tmp_path / "server", None) as running:
        yield running
