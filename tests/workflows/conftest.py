import pytest

from evalplane import Client


@pytest.fixture
def plane(sqlite_endpoint):
    with Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as client:
        yield client
