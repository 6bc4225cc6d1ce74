"""What a case is given, and what it yields."""

import asyncio
from typing import NamedTuple

import evalplane
from benchmarks import plane
from tests.support.postgres import Postgres


class Skipped(Exception):
    """Says what the case needs."""


class Place(NamedTuple):
    client: evalplane.Client
    http_address: str
    postgres: Postgres

    def with_async_client(self, work):
        endpoint = self.client.endpoint

        async def run():
            async with evalplane.AsyncClient(endpoint.address, endpoint.api_key) as client:
                await client.get_project()  # connects, as the blocking client has already
                return await work(client)

        return asyncio.run(run())


class Step(NamedTuple):
    what: str
    count: int
    seconds: float


def step(what, count, work, *arguments):
    """Time `work`, which returns how many things it did."""
    seconds, done = plane.timed(work, *arguments)
    assert done == count, f"{what}: {done} of {count}"
    return Step(what, count, seconds)


async def async_step(what, count, elements):
    """Time the reading of `elements`."""
    now = asyncio.get_running_loop().time
    started = now()
    done = len([None async for _ in elements])
    assert done == count, f"{what}: {done} of {count}"
    return Step(what, count, now() - started)
