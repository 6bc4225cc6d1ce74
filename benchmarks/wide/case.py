"""What a case is given, and what it yields."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import evalplane
from benchmarks import plane
from tests.support.postgres import Postgres
from tests.support.raw import Api

SYNC, ASYNC, STUBS, CLI = "Sync SDK", "Async SDK", "Stubs", "CLI"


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

    @contextlib.contextmanager
    def stubs(self):
        with contextlib.closing(Api(self.client.endpoint)) as api:
            api.GetProject()  # connects
            yield api


class Step(NamedTuple):
    what: str
    door: str
    count: int
    seconds: float

    @property
    def rate(self):
        return self.count / self.seconds


def step(what, door, count, work, *arguments):
    """Time `work`, which returns how many things it did."""
    seconds, done = plane.timed(work, *arguments)
    assert done == count, f"{what}, {door}: {done} of {count}"
    return Step(what, door, count, seconds)


def async_step(place, what, count, work):
    """As `step`, for an async `work`, which is given a client."""

    async def timed(client):
        started = time.perf_counter()
        done = await work(client)
        assert done == count, f"{what}, {ASYNC}: {done} of {count}"
        return Step(what, ASYNC, count, time.perf_counter() - started)

    return place.with_async_client(timed)


def calls(place, what, count, sdk, stubs, at_once=1):
    """Time `sdk(client, name)` and `stubs(api, name)`, for so many names that no door shares."""

    def names(door):
        return (f"{door}-{number}" for number in range(count))

    def on_threads(call, client, door):
        with ThreadPoolExecutor(at_once) as threads:
            return plane.count(threads.map(lambda name: call(client, name), names(door)))

    async def in_tasks(client):
        async def caller():
            return len([await sdk(client, name) for name in remaining])

        remaining = names("async")
        return sum(await asyncio.gather(*(caller() for _ in range(at_once))))

    yield step(what, SYNC, count, on_threads, sdk, place.client, "sync")
    yield async_step(place, what, count, in_tasks)
    with place.stubs() as api:
        yield step(what, STUBS, count, on_threads, stubs, api, "stubs")


def command(place, what, *arguments):
    """Time one command."""
    return Step(what, CLI, 1, plane.timed(plane.command, place.client, *arguments)[0])
