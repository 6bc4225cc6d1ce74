"""Two ways to wait, so that one coroutine serves both blocking and async callers.

Either way, a wait ends at an abort, with RunAborted.
"""

import abc
import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar, cast

from evalplane.errors import InvalidInput
from evalplane.worker.abort import AbortSignal
from evalplane.worker.run import current_run
from evalplane.worker.threads import LoopThread, on_thread

T = TypeVar("T")

_starting_loop = threading.Lock()


class Waiter(abc.ABC):
    """Obeys `signal`, or else the current run's."""

    def __init__(self, signal: AbortSignal | None = None) -> None:
        self._given_signal = signal

    @property
    def signal(self) -> AbortSignal | None:
        run = current_run()
        return self._given_signal or (run.signal if run else None)

    def raise_if_aborted(self) -> None:
        if signal := self.signal:
            signal.raise_if_aborted()

    @abc.abstractmethod
    async def call(self, function: Callable[[], T]) -> T:
        """Call a function that may block."""

    @abc.abstractmethod
    async def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        """Await what `start` returns."""

    async def call_either(self, function: Callable[[], Any]) -> Any:
        """Call a `def` or an `async def`, also one behind a plain decorator."""
        if inspect.iscoroutinefunction(function):
            return await self.wait(function)
        result = await self.call(function)
        return await self.wait(lambda: result) if inspect.isawaitable(result) else result

    async def pause(self, seconds: float) -> None:
        await self.wait(lambda: asyncio.sleep(seconds))


class Awaiting(Waiter):
    """Leaves the caller's event loop free."""

    async def call(self, function: Callable[[], T]) -> T:
        return await self.wait(lambda: on_thread(function))

    async def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        if (signal := self.signal) is None:
            return await start()
        signal.raise_if_aborted()
        work = asyncio.ensure_future(start())
        abort = asyncio.create_task(signal.wait_async())
        try:
            await asyncio.wait([work, abort], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                signal.raise_if_aborted()
            return work.result()
        finally:
            work.cancel()
            abort.cancel()


class _Blocking(Waiter):
    """Never suspends. Plain functions stay on the caller's thread, with its thread-locals."""

    async def call(self, function: Callable[[], T]) -> T:
        self.raise_if_aborted()
        return function()

    async def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        if asyncio._get_running_loop() is _shared_loop():
            raise InvalidInput("an async tool cannot make a blocking call; await its _async twin")
        outcome = _submit(Awaiting(self.signal).wait(start))
        try:
            return outcome.result()
        finally:
            outcome.cancel()  # after Ctrl-C

    async def pause(self, seconds: float) -> None:
        (self.signal or AbortSignal()).wait(seconds)
        self.raise_if_aborted()


def blocking(
    steps: Callable[[Waiter], Coroutine[Any, Any, T]], signal: AbortSignal | None = None
) -> T:
    """Run `steps` to its end on this thread. It may suspend only through the waiter."""
    try:
        steps(_Blocking(signal)).send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call was suspended")


def on_shared_loop(coroutine: Coroutine[Any, Any, T]) -> Awaitable[T]:
    """For an object that is tied to one event loop, and has callers on many."""
    return asyncio.wrap_future(_submit(coroutine))


def _submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _shared_loop())


def _shared_loop() -> asyncio.AbstractEventLoop:
    with _starting_loop:
        return _loop_of_process(os.getpid())


@functools.cache
def _loop_of_process(pid: int) -> asyncio.AbstractEventLoop:
    return LoopThread().loop
