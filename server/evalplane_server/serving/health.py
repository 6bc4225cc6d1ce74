"""Whether the server should be restarted, and whether it should be sent calls."""

import asyncio
from collections.abc import Sequence

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from sqlalchemy import select

from evalplane.errors import Unavailable
from evalplane_server.access.tables import projects
from evalplane_server.background import log
from evalplane_server.db import Database, Transaction

PROBE_SECONDS = 1.0
PATIENCE_SECONDS = 5.0
LIVENESS = "liveness"


class Health:
    """Asking costs nothing, so it needs no key: the answer is that of the latest probe."""

    def __init__(self, db: Database) -> None:
        self.has_database = True
        self._is_stopping = False
        self._db = db
        self._loops: Sequence[asyncio.Task[None]] = ()
        self._services: Sequence[str] = ()
        self._status = health.aio.HealthServicer()
        self._told: dict[str, bool] = {}

    @property
    def why_not_live(self) -> str | None:
        """Never the database, which no restart would bring back."""
        has_lost_one = any(loop.done() and not loop.cancelled() for loop in self._loops)
        return "a background loop has ended" if has_lost_one else None

    @property
    def why_not_ready(self) -> str | None:
        if self._is_stopping:
            return "the server is stopping"
        return self.why_not_live if self.has_database else "the database does not answer"

    async def offer(self, server: grpc.aio.Server, services: Sequence[str]) -> None:
        self._services = ["", *services]
        health_pb2_grpc.add_HealthServicer_to_server(self._status, server)
        await self._publish()

    def depend_on(self, loops: Sequence[asyncio.Task[None]]) -> None:
        self._loops = loops
        for loop in loops:
            loop.add_done_callback(_log_its_end)

    async def probe(self) -> None:
        """It reads. A database that is only full or busy still gives apps their versions."""
        problem = None
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._db.read(_read_a_row)
        except Unavailable as outage:
            problem = str(outage)
        except TimeoutError:
            problem = f"no answer in {PATIENCE_SECONDS:g} s"
        except Exception as failure:
            problem = type(failure).__name__
        if problem and self.has_database:
            log.error("the database does not answer", extra={"reason": problem})
        elif not problem and not self.has_database:
            log.info("the database answers again")
        self.has_database = not problem
        await self._publish()

    async def begin_stopping(self) -> None:
        self._is_stopping = True
        await self._publish()

    async def _publish(self) -> None:
        problems = dict.fromkeys(self._services, self.why_not_ready) | {LIVENESS: self.why_not_live}
        answers = health_pb2.HealthCheckResponse
        for name, problem in problems.items():
            if self._told.get(name) != bool(problem):  # or each probe would wake every watcher
                self._told[name] = bool(problem)
                await self._status.set(name, answers.NOT_SERVING if problem else answers.SERVING)


def _read_a_row(tx: Transaction) -> None:
    tx.execute(select(projects.c.id).limit(1))


def _log_its_end(loop: asyncio.Task[None]) -> None:
    if not loop.cancelled():
        log.error("a background loop has ended", exc_info=loop.exception())
