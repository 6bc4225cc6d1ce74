import pytest

import evalplane
from tests.worker.conftest import server

__all__ = ["server"]


@pytest.fixture
def plane(sqlite_endpoint):
    with evalplane.Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as client:
        yield client
