import asyncio
import contextlib

import pytest
from sqlalchemy import update

from evalplane.data_dir import DataDir
from evalplane_server.db import open_database
from evalplane_server.experiments.tables import demand, experiments, new_stamp, open_runs
from evalplane_server.leases.tables import streams
from evalplane_server.traces.tables import traces
from evalplane_server.trials.tables import feedback, trial_sessions, trials
from tests.support.raw import Api


@pytest.fixture
def api(endpoint):
    with contextlib.closing(Api(endpoint)) as admin:
        yield admin


@pytest.fixture
def doubts_ripen_at_once(monkeypatch):
    monkeypatch.setattr("evalplane_server.leases.conversation.DOUBT_SECONDS", 0)


class Backstage:
    """The database of the server under test, reached past its API."""

    def __init__(self, url, data_dir):
        self._place = url, DataDir(data_dir).database_file

    def write(self, query, *arguments):
        async def run():
            async with open_database(*self._place) as db:
                return await db.write(query, *arguments)

        return asyncio.run(run())

    def execute(self, statement):
        return self.write(lambda tx: tx.execute(statement).rowcount)

    def rows(self, statement):
        return self.write(lambda tx: tx.all(statement))

    def end_lease(self, worker):
        assert self.execute(update(streams).where(streams.c.worker == worker).values(expires_at=0))

    def age_runs(self, seconds):
        """As if this much time had passed for the open runs."""
        moments = (open_runs.c.claimed_at, open_runs.c.due_at, open_runs.c.rate_limited_since)
        self.execute(update(open_runs).values({moment: moment - seconds for moment in moments}))
        self.execute(update(experiments).values(stamp=new_stamp()))

    def age_trials(self, seconds):
        """As if this much time had passed for trials, their sessions and what these have sent."""
        moments = (
            trials.c.started_at,
            trial_sessions.c.assigned_at,
            traces.c.arrived_at,
            feedback.c.at,
        )

        def age(tx):
            for moment in moments:
                tx.execute(update(moment.table).values({moment: moment - seconds}))

        self.write(age)

    def age_demand(self, seconds):
        self.execute(update(demand).values(asked_at=demand.c.asked_at - seconds))


@pytest.fixture
def backstage(tmp_path, database_url):
    (tmp_path / "server").mkdir(exist_ok=True)
    return Backstage(database_url, tmp_path / "server")
