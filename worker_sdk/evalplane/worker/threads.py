"""The threads that user code runs on. All are daemons: a stuck run cannot keep a process alive."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_Call = Callable[[], object]
_CLEANUP_SECONDS = 1.0


def on_thread(function: Callable[[], T]) -> Awaitable[T]:
    """As asyncio.to_thread, but no call queues behind another, and none delays an exit."""
    return asyncio.wrap_future(_start_thread(function))


def _start_thread(function: Callable[[], T]) -> Future[T]:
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
    return outcome


class _ContextExecutor(ThreadPoolExecutor):  # asyncio takes no other kind as a loop's default
    """Makes `run_in_executor(None, …)` keep the current run, and wait for no other run."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return _start_thread(functools.partial(function, *args, **kwargs))


class ThreadPool:
    """Grows until every call has a thread, so no call waits for another."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: SimpleQueue[_Call | None] = SimpleQueue()
        self._unfinished: set[_Call] = set()
        self._size = 0

    def submit(self, calls: Sequence[_Call]) -> None:
        with self._lock:
            while self._size < len(self._unfinished) + len(calls):
                threading.Thread(target=self._serve, name="evalplane-run", daemon=True).start()
                self._size += 1
            self._unfinished.update(calls)
            for call in calls:
                self._queue.put(call)

    def close(self) -> None:
        """End each thread once its call has returned."""
        with self._lock:
            for _ in range(self._size):
                self._queue.put(None)

    def _serve(self) -> None:
        while call := self._queue.get():
            call()
            self._unfinished.remove(call)
            del call  # an idle thread must not keep a payload alive


class LoopThread:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_ContextExecutor())
        self._closing = False
        threading.Thread(target=self._serve, name="evalplane-loop", daemon=True).start()

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self._stop)

    def _stop(self) -> None:
        self._closing = True
        self.loop.stop()

    def _serve(self) -> None:
        while not self._closing:
            # A SystemExit in any task that user code spawned ends run_forever.
            with contextlib.suppress(BaseException):
                self.loop.run_forever()
        if left := asyncio.all_tasks(self.loop):
            for task in left:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(left, timeout=_CLEANUP_SECONDS))
        self.loop.close()
