"""How a transaction gets a connection, and where it runs, on each database."""

import asyncio
import contextlib
import enum
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy
from sqlalchemy import URL, Connection, event
from sqlalchemy.util import greenlet_spawn

from evalplane_server.db.dialect import SIGNAL_CHANNEL

T = TypeVar("T")

# Every query has its index. Left to choose, the planner takes a table that has just been filled
# for a small one, and reads all of it for each page or batch until autovacuum has been by.
_SETTINGS = {"enable_seqscan": "off", "enable_bitmapscan": "off", "jit": "off"}
# A frozen server must not keep its locks, or it would stop the other servers too.
_SETTINGS["idle_in_transaction_session_timeout"] = "10s"
# A connection can go silent without breaking. No statement of ours takes nearly this long.
_SILENT_SECONDS = 600
# The default compression takes most of the time to store a large output. Not every build has lz4.
_USE_LZ4 = (
    "SELECT set_config(name, 'lz4', false) FROM pg_settings "
    "WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
)
_SET_FOR_TRANSACTION = "SELECT " + ", ".join(
    f"set_config('{name}', '{value}', true)" for name, value in _SETTINGS.items()
)


class Mode(enum.Enum):
    READ = enum.auto()  # sees a single snapshot
    WRITE = enum.auto()
    # Each statement may be a transaction by itself, which saves two round trips.
    LONE_READ = enum.auto()
    LONE_WRITE = enum.auto()


class Engine(Protocol):
    name: str
    """Fit to print: it holds no password."""

    async def run(self, work: Callable[[Connection], T], mode: Mode) -> T:
        """Run `work` in one transaction."""

    async def listen(self, hear: Callable[[str], None]) -> None:
        """Pass on what replicas announce, until the connection to them breaks."""

    def is_outage(self, error: BaseException) -> bool: ...

    async def close(self) -> None: ...


class SqliteEngine:
    """A whole transaction runs on a thread, so it costs one hop however many statements it has."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._writer = _SqliteThreads(path, threads=1, begin="BEGIN IMMEDIATE")
        self._readers = _SqliteThreads(path, threads=4, begin="BEGIN")

    async def run(self, work: Callable[[Connection], T], mode: Mode) -> T:
        reads = mode in (Mode.READ, Mode.LONE_READ)
        return await (self._readers if reads else self._writer).run(work)

    async def listen(self, hear: Callable[[str], None]) -> None:
        await asyncio.Event().wait()

    def is_outage(self, error: BaseException) -> bool:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        return code not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)

    async def close(self) -> None:
        self._readers.close()
        self._writer.close()


def connect_sqlite(path: Path, **pool: Any) -> sqlalchemy.Engine:
    """Whoever takes a connection says BEGIN."""

    def prepare(connection: sqlite3.Connection, _: object) -> None:
        for setting in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {setting}")

    engine = sqlalchemy.create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": 30},
        hide_parameters=True,
        **pool,
    )
    event.listen(engine, "connect", prepare)
    return engine


class _SqliteThreads:
    def __init__(self, path: Path, threads: int, begin: str) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="evalplane-sqlite")
        self._engine = connect_sqlite(path, pool_size=threads)
        self._begin = begin

    def _transact(self, work: Callable[[Connection], T]) -> T:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(self._begin)
            return work(connection)

    async def run(self, work: Callable[[Connection], T]) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._executor, self._transact, work)

    def close(self) -> None:
        self._executor.shutdown()
        self._engine.dispose()


class PostgresEngine:
    """Behind PgBouncer nothing outlives a transaction: no setting, no prepared statement."""

    def __init__(self, url: URL, pgbouncer: bool, listen_on: URL | None) -> None:
        # Imported here, so that a command on SQLite starts sooner.
        import asyncpg
        from sqlalchemy.ext.asyncio import create_async_engine

        self._asyncpg = asyncpg
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._pgbouncer = pgbouncer
        self._listen_on = listen_on
        own = {"statement_cache_size": 0} if pgbouncer else {"server_settings": _SETTINGS}
        unnamed = {"prepared_statement_cache_size": 0, "prepared_statement_name_func": str}
        self._writes = create_async_engine(
            "postgresql+asyncpg://",
            connect_args={"async_creator_fn": lambda: self._connect(url, **own)}
            | (unnamed if pgbouncer else {}),
            pool_size=10,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        lone = self._writes.execution_options(isolation_level="AUTOCOMMIT")
        self._by_mode = {
            Mode.READ: self._writes.execution_options(isolation_level="REPEATABLE READ"),
            Mode.WRITE: self._writes,
            Mode.LONE_READ: self._writes if pgbouncer else lone,
            Mode.LONE_WRITE: self._writes if pgbouncer else lone,
        }

    async def _connect(self, url: URL, **options: Any) -> Any:
        # asyncpg reads the URL itself, and so knows libpq's options, such as sslmode.
        dsn = url.render_as_string(hide_password=False)
        try:
            connection = await self._asyncpg.connect(
                dsn, timeout=10, command_timeout=_SILENT_SECONDS, **options
            )
            if not self._pgbouncer:  # where it would stay on a connection that others get
                await connection.execute(_USE_LZ4, timeout=10)
            return connection
        except (self._asyncpg.PostgresError, self._asyncpg.InterfaceError, ValueError) as refusal:
            hint = "; behind PgBouncer, pass --pgbouncer" * ("startup parameter" in str(refusal))
            raise ConnectionError(f"{refusal}{hint}") from None

    async def run(self, work: Callable[[Connection], T], mode: Mode) -> T:
        # One greenlet for it all: the async wrappers would spend five, and a task.
        return await greenlet_spawn(self._transact, work, mode)

    def _transact(self, work: Callable[[Connection], T], mode: Mode) -> T:
        with self._by_mode[mode].sync_engine.begin() as connection:
            if self._pgbouncer:
                connection.exec_driver_sql(_SET_FOR_TRANSACTION)
            return work(connection)

    async def listen(self, hear: Callable[[str], None]) -> None:
        if self._listen_on is None:
            return
        with contextlib.suppress(OSError, self._asyncpg.PostgresError):
            connection = await self._connect(self._listen_on)
            try:
                broken = asyncio.Event()
                connection.add_termination_listener(lambda _: broken.set())
                await connection.add_listener(SIGNAL_CHANNEL, lambda *notice: hear(notice[-1]))
                await broken.wait()
            finally:
                connection.terminate()

    def is_outage(self, error: BaseException) -> bool:
        # The classes for a lost connection, that timeout, exhausted resources and a shutdown.
        return str(getattr(error, "sqlstate", "")).startswith(("08", "25P03", "53", "57"))

    async def close(self) -> None:
        await self._writes.dispose()
