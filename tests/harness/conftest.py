import asyncio

import pytest

import evalplane
from tests.support.chat_server import chat  # noqa: F401


@pytest.fixture
def plane(sqlite_endpoint):
    with evalplane.Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as client:
        yield client


@pytest.fixture
def desk(plane, chat):  # noqa: F811
    """Makes the harness `desk`, with any fields over its bootstrap's."""

    def make(*tools, content=None, **options):
        bootstrap = {"system": "Be kind.", "model": "small"} | (content or {})
        return plane.harness("desk", bootstrap=bootstrap, tools=tools, **options)

    return make


@pytest.fixture(params=["blocking", "async"])
def turn(request):
    """Takes a harness's or a conversation's turn, in each of the two ways."""
    if request.param == "blocking":
        return lambda speaker, message: speaker.turn(message)
    return lambda speaker, message: asyncio.run(speaker.turn_async(message))
