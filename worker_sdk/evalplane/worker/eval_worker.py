"""The workers that apps hold: a blocking face and an awaitable one."""

import asyncio
import functools
import os
import socket
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

from evalplane import limits
from evalplane.connection import Endpoint
from evalplane.errors import InvalidInput
from evalplane.free_text import check_label
from evalplane.v1.leases_pb2 import Hello
from evalplane.worker import shutdown
from evalplane.worker.exchange import Exchange
from evalplane.worker.job import UserFunction
from evalplane.worker.ledger import RunSummary
from evalplane.worker.lifecycle import Lifecycle
from evalplane.worker.revision import find_code_revision
from evalplane.worker.run import Run
from evalplane.worker.shutdown import DEFAULT_GRACE
from evalplane.worker.threads import on_thread

T = TypeVar("T")

DEFAULT_CONCURRENCY = 8

# With the process id, which a fork changes, this tells processes apart across hosts.
_PROCESS_SALT = int.from_bytes(os.urandom(8)) >> 1


class _Worker:
    def __init__(
        self,
        endpoint: Endpoint,
        subjects: Iterable[str] | Callable[[], Iterable[str]],
        *,
        run: Callable[[Run], object] | None,
        grade: Callable[[Any, Any], object] | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        pool: str = "default",
        code_revision: str | None = None,
        worker_id: str | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self._finder = subjects if callable(subjects) else None
        names = [] if callable(subjects) else _names(subjects)
        if not isinstance(concurrency, int) or not 1 <= concurrency <= limits.CREDIT:
            raise InvalidInput(
                f"concurrency is {concurrency!r}; it must be from 1 to {limits.CREDIT:,}"
            )
        if run is None and grade is None:
            raise InvalidInput("a worker needs run=, or grade= alone to serve regrades")
        exchange = Exchange(
            None if run is None else UserFunction(run, "run"),
            None if grade is None else UserFunction(grade, "grade"),
            concurrency,
        )
        self.code_revision = find_code_revision() if code_revision is None else code_revision
        self._greeting = Hello(
            subjects=names, pool=pool, code_revision=self.code_revision, regrades=run is None
        )
        self._given_id = None if worker_id is None else check_label(worker_id, "the worker id")
        self._given_loop = exchange.runner.callers_loop = loop
        self._lifecycle = Lifecycle(endpoint, self._hello, exchange)

    @functools.cached_property
    def worker_id(self) -> str:
        # On first use, so that the children of a pre-forking server each get their own.
        return self._given_id or f"{socket.gethostname()}-{os.getpid()}-{os.urandom(4).hex()}"

    @property
    def summary(self) -> RunSummary:
        """The totals so far."""
        return self._lifecycle.summary

    def _find_subjects(self) -> None:
        if self._finder:
            self._greeting.subjects[:] = _names(self._finder())

    def _hello(self) -> Hello:
        hello = Hello(worker_id=self.worker_id, process=_PROCESS_SALT ^ os.getpid())
        hello.MergeFrom(self._greeting)
        return hello


class EvalWorker(_Worker):
    """Claims runs of `subjects`, calls `run` and `grade` on each, and delivers the results.

    With `run=None` it serves only regrades, by calling `grade` on their stored outputs.
    If `subjects` is a function, each `start` calls it, or else the first `run_once`.
    Async functions run on `loop`, by default on a loop thread of the worker's own.
    """

    def start(self) -> None:
        """Begin to serve in the background. Return once the server has welcomed the worker."""
        self._find_subjects()
        shutdown.register(self._lifecycle)
        shutdown.drain_on_sigterm()
        try:
            self._lifecycle.start()
        except KeyboardInterrupt:
            self.stop(0)
            raise
        finally:
            shutdown.give_back_sigterm()

    def stop(self, grace: float = DEFAULT_GRACE) -> None:
        """Stop claiming, give runs in flight `grace` seconds, then abort and release the rest."""
        self._lifecycle.stop(grace)
        shutdown.give_back_sigterm()

    def wait(self) -> None:
        """Block until the worker has stopped, and raise the error that stopped it, if one did."""
        with shutdown.awaited(self._lifecycle):
            self._lifecycle.wait()

    def run_once(self) -> RunSummary:
        """Claim up to `concurrency` runs, execute them and wait until they are stored."""
        if not self._greeting.subjects:
            self._find_subjects()
        shutdown.register(self._lifecycle)
        try:
            return self._lifecycle.run_once()
        except KeyboardInterrupt:
            self.stop(0)
            raise

    def run_until_signalled(self, grace: float = DEFAULT_GRACE) -> None:
        """After `start`, on the main thread: drain at SIGTERM or Ctrl-C, and abort at a second."""
        with shutdown.stopped_by_signals(self._lifecycle, grace):
            self._lifecycle.wait()
        shutdown.give_back_sigterm()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.stop(_grace_after(error))


class AsyncEvalWorker(_Worker):
    """As EvalWorker, but awaitable, and async functions run on the caller's event loop."""

    async def start(self) -> None:
        await on_thread(self._find_subjects)
        shutdown.drain_on_sigterm()
        try:
            await self._claim(self._lifecycle.start)
        finally:
            shutdown.give_back_sigterm()

    async def stop(self, grace: float = DEFAULT_GRACE) -> None:
        await on_thread(lambda: self._lifecycle.stop(grace))
        shutdown.give_back_sigterm()

    async def wait(self) -> None:
        with shutdown.awaited(self._lifecycle):
            await on_thread(self._lifecycle.wait)

    async def run_once(self) -> RunSummary:
        if not self._greeting.subjects:
            await on_thread(self._find_subjects)
        return await self._claim(self._lifecycle.run_once)

    async def run_until_signalled(self, grace: float = DEFAULT_GRACE) -> None:
        with shutdown.stopped_by_signals(self._lifecycle, grace):
            await on_thread(self._lifecycle.wait)
        shutdown.give_back_sigterm()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self.stop(_grace_after(error))

    async def _claim(self, call: Callable[[], T]) -> T:
        shutdown.register(self._lifecycle)
        runner = self._lifecycle.exchange.runner
        runner.callers_loop = self._given_loop or asyncio.get_running_loop()
        try:
            return await on_thread(call)
        except asyncio.CancelledError:
            await self.stop(0)
            raise


def _names(subjects: Iterable[str]) -> list[str]:
    names = [subjects] if isinstance(subjects, str) else list(subjects)
    if not names:
        raise InvalidInput("a worker needs at least one subject, such as harness:support-desk")
    return names


def _grace_after(error: BaseException | None) -> float:
    return 0 if isinstance(error, KeyboardInterrupt | asyncio.CancelledError) else DEFAULT_GRACE
