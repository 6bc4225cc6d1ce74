"""Two ways to wait, so that one coroutine serves both blocking and async callers.

Either way, a wait inside a run ends at the run's abort, with RunAborted.
"""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar, cast

from evalplane.errors import InvalidInput
from evalplane.worker import current_run
from evalplane.worker.threads import LoopThread

T = TypeVar("T")

_starting_loop = threading.Lock()


class Waiter(Protocol):
    async def call(self, function: Callable[[], T]) -> T:
        """Call a function that may block."""

    async def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        """Await what `start` returns."""


class Awaiting:
    """Leaves the caller's event loop free."""

    async def call(self, function: Callable[[], T]) -> T:
        return await self.wait(lambda: on_thread(function))

    async def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        run = current_run()
        if run is None:
            return await start()
        run.signal.raise_if_aborted()
        work = asyncio.ensure_future(start())
        abort = asyncio.create_task(run.signal.wait_async())
        try:
            await asyncio.wait([work, abort], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                run.signal.raise_if_aborted()
            return work.result()
        finally:
            work.cancel()
            abort.cancel()


class _Blocking:
    """Never suspends. Plain functions stay on the caller's thread, with its thread-locals."""

    async def call(self, function: Callable[[], T]) -> T:
        if run := current_run():
            run.signal.raise_if_aborted()
        return function()

    async def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        outcome = _submit(Awaiting().wait(start))
        try:
            return outcome.result()
        finally:
            outcome.cancel()  # after Ctrl-C


def blocking(steps: Callable[[Waiter], Coroutine[Any, Any, T]]) -> T:
    """Run `steps` to its end on this thread. It may suspend only through the waiter."""
    if asyncio._get_running_loop() is _shared_loop():
        raise InvalidInput("an async tool cannot make a blocking call; await its _async twin")
    try:
        steps(_Blocking()).send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call was suspended")


def on_thread(function: Callable[[], T]) -> Awaitable[T]:
    """As asyncio.to_thread, but no call queues behind another, and none delays an exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def settle() -> None:
        try:
            outcome.set_result(function())
        except StopIteration:  # which asyncio cannot deliver
            outcome.set_exception(RuntimeError("the function raised StopIteration"))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(settle,), daemon=True).start()
    return asyncio.wrap_future(outcome)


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
