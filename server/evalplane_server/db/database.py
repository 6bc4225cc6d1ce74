"""Runs query functions as transactions."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, exc

from evalplane.errors import Unavailable
from evalplane_server.background import every
from evalplane_server.db import dialect
from evalplane_server.db.engines import Engine, Mode, PostgresEngine, SqliteEngine
from evalplane_server.db.migrations import migrate
from evalplane_server.db.secrecy import postgres_url, reason
from evalplane_server.db.signals import Signals
from evalplane_server.db.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")

_DEADLOCK = "40P01"
_TRIES = 3


class Database:
    """A query function is synchronous, takes a Transaction first, and changes nothing outside it.

    It may run on another thread, and again after a deadlock. Once begun, it runs to its end even
    if its caller is cancelled. An unreachable or full database raises Unavailable.
    """

    def __init__(self, engine: Engine) -> None:
        self.name = engine.name
        self.signals = Signals()
        self.on_commit: Callable[[float], object] = lambda seconds: None  # its waits included
        self._engine = engine
        self._replica = secrets.token_hex(4)
        self._running: set[asyncio.Task[Any]] = set()

    async def read(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._shielded(lambda tx: query(tx, *args, **kwargs), Mode.READ)

    async def write(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return once the transaction is durable."""
        return await self._shielded(lambda tx: query(tx, *args, **kwargs), Mode.WRITE)

    async def lone_read(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A quicker `read`, for a query of one statement."""
        return await self._shielded(lambda tx: query(tx, *args, **kwargs), Mode.LONE_READ)

    async def lone_write(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A quicker `write`, for a query that writes with one statement and holds no lock."""
        return await self._shielded(lambda tx: query(tx, *args, **kwargs), Mode.LONE_WRITE)

    async def listen_to_replicas(self) -> None:
        """Returns when the connection breaks, and at once if there is none to listen on."""
        await self._engine.listen(self._hear)
        self.signals.publish_all()

    async def close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._engine.close()

    def _hear(self, notice: str) -> None:
        replica, _, topic = notice.partition(" ")
        if replica != self._replica:
            self.signals.publish([topic])

    async def _shielded(self, query: Callable[[Transaction], T], mode: Mode) -> T:
        task = asyncio.create_task(self._transact(query, mode))
        self._running.add(task)
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # its caller may have gone, and asyncio would log it as unheeded

    async def _transact(
        self, query: Callable[[Transaction], T], mode: Mode, tries: int = _TRIES
    ) -> T:
        def work(connection: Connection) -> tuple[T, set[str]]:
            tx = Transaction(connection)
            answer = query(tx)
            if tx.topics:
                dialect.notify_replicas(connection, [f"{self._replica} {t}" for t in tx.topics])
            return answer, tx.topics

        started = time.monotonic()
        try:
            answer, topics = await self._engine.run(work, mode)
        except exc.DBAPIError as failure:
            cause = failure.orig or failure
            if getattr(cause, "sqlstate", None) == _DEADLOCK and tries > 1:
                return await self._transact(query, mode, tries - 1)
            if failure.connection_invalidated or self._engine.is_outage(cause):
                raise self._unavailable(cause) from None
            raise
        except (OSError, exc.TimeoutError) as failure:
            raise self._unavailable(failure) from None
        if mode in (Mode.WRITE, Mode.LONE_WRITE):
            self.on_commit(time.monotonic() - started)
        self.signals.publish(topics)
        return answer

    def _unavailable(self, cause: BaseException) -> Unavailable:
        return Unavailable(f"the database is unavailable: {reason(cause)}")


@contextlib.asynccontextmanager
async def open_database(
    url: str | None, sqlite_file: Path, pgbouncer: bool = False, notify_url: str | None = None
) -> AsyncIterator[Database]:
    """Open PostgreSQL at `url`, or else the SQLite file, with its schema up to date."""
    engine: Engine
    if url:
        listen_on = notify_url or (None if pgbouncer else url)
        engine = PostgresEngine(
            postgres_url(url), pgbouncer, postgres_url(listen_on) if listen_on else None
        )
    else:
        engine = SqliteEngine(sqlite_file)
    db = Database(engine)
    listening = asyncio.create_task(every(0.5, db.listen_to_replicas))
    try:
        await db.write(migrate)
        yield db
    finally:
        listening.cancel()
        await asyncio.wait([listening])
        await db.close()
