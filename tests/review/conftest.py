import functools

import pytest

from evalplane import Client
from evalplane.review import review as run_review
from tests.cli.conftest import cli, plane, use_server  # noqa: F401
from tests.review.desk import LIVE, SUBJECT, answer, items
from tests.support.chat_server import chat  # noqa: F401


@pytest.fixture
def desk(plane):  # noqa: F811
    """The admin's client, once there is a live version that gets 2 of 8 dev items right."""
    plane.import_items("tickets", items(8), subject=SUBJECT)
    plane.create_version(SUBJECT, LIVE, live=True)
    return plane


@pytest.fixture
def serving(desk):
    with desk.eval_worker(subjects=[SUBJECT], run=answer):
        yield


@pytest.fixture
def proposer(plane):  # noqa: F811
    with Client(api_key=plane.create_key(["proposer"]).secret) as client:
        yield client


@pytest.fixture
def review(proposer, chat):  # noqa: F811
    return functools.partial(
        run_review, proposer, subject=SUBJECT, model="critic", base_url=chat.base_url
    )
