import asyncio
import threading

import pytest
from sqlalchemy import insert, select

from evalplane.errors import InvalidInput, Unavailable
from evalplane_server.access.tables import projects
from evalplane_server.db import open_database
from evalplane_server.db.grouping import Grouping


class Names:
    """Stores names, which must be unique. The first group waits for `go`."""

    def __init__(self, db):
        self.db, self.groups = db, []
        self.began, self.go = threading.Event(), threading.Event()
        self._grouping = Grouping(db.write, self._store)

    def _store(self, tx, lane, names):
        self.groups.append(names)
        self.began.set()
        assert self.go.wait(30)
        if "outage" in names:
            raise Unavailable("it is away")
        for name in filter(None, names):
            tx.execute(insert(projects).values(name=name, created_at=0))
        return [name.upper() or InvalidInput("no name") for name in names]

    async def behind_a_write(self, *names):
        calls = [asyncio.create_task(self._grouping.ask("lane", "first"))]
        await asyncio.to_thread(self.began.wait)
        for name in names:
            calls.append(asyncio.create_task(self._grouping.ask("lane", name)))
            await asyncio.sleep(0)
        return calls

    async def answers(self, calls):
        assert not any(call.done() for call in calls)
        self.go.set()
        return await asyncio.gather(*calls, return_exceptions=True)

    async def stored(self):
        return set(await self.db.read(lambda tx: tx.scalars(select(projects.c.name))))


@pytest.fixture
def run(tmp_path):
    async def with_names(scenario):
        async with open_database(None, tmp_path / "db") as db:
            await scenario(Names(db))

    return lambda scenario: asyncio.run(with_names(scenario))


def test_what_gathers_during_a_write_goes_into_the_next(run):
    async def scenario(names):
        first, a, refused, b = await names.answers(await names.behind_a_write("a", "", "b"))
        assert (first, a, str(refused), b) == ("FIRST", "A", "no name", "B")
        assert names.groups == [["first"], ["a", "", "b"]]
        assert await names.stored() == {"first", "a", "b"}

    run(scenario)


def test_request_that_breaks_the_transaction_fails_alone(run):
    async def scenario(names):
        _, a, clash, b = await names.answers(await names.behind_a_write("a", "first", "b"))
        assert (a, b) == ("A", "B")
        assert "UNIQUE" in str(clash)
        assert await names.stored() == {"first", "a", "b"}

    run(scenario)


def test_outage_is_met_once_by_the_whole_group(run):
    async def scenario(names):
        _, *failed = await names.answers(await names.behind_a_write("a", "outage"))
        assert [(type(error), str(error)) for error in failed] == [(Unavailable, "it is away")] * 2
        assert len(names.groups) == 2

    run(scenario)


def test_callers_that_leave_take_nobody_along(run):
    async def scenario(names):
        being_written, waiting, staying = await names.behind_a_write("gone", "a")
        being_written.cancel()
        waiting.cancel()
        assert await names.answers([staying]) == ["A"]
        assert await names.stored() == {"first", "a"}

    run(scenario)
