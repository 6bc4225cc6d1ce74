"""Calls the user's functions: async ones on an event loop, all others on threads."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence

from evalplane.worker.abort import AbortReason
from evalplane.worker.failures import InfrastructureError
from evalplane.worker.job import Job
from evalplane.worker.run import make_current
from evalplane.worker.threads import LoopThread, ThreadPool


class Runner:
    """Reports each job to `finished` exactly once, when no user code runs for it any more."""

    def __init__(self, finished: Callable[[Job], None]) -> None:
        self.callers_loop: asyncio.AbstractEventLoop | None = None
        self._report = finished
        self._lock = threading.Lock()
        self._own_loop: LoopThread | None = None
        self._threads = ThreadPool()

    @property
    def loop_in_use(self) -> asyncio.AbstractEventLoop | None:
        own_loop = self._own_loop
        return self.callers_loop or (own_loop.loop if own_loop else None)

    def start(self, jobs: Sequence[Job], *, on_loop: bool) -> None:
        """Raise RuntimeError, with no job started, if the loop is closed or threads run out."""
        if on_loop:
            self._loop().call_soon_threadsafe(self._create_tasks, jobs, None)
        else:
            copy = contextvars.copy_context
            self._threads.submit([functools.partial(copy().run, self._run, job) for job in jobs])

    def abort(self, job: Job, reason: AbortReason) -> None:
        job.run.signal.abort(reason)
        if task := job.task:
            with contextlib.suppress(RuntimeError):  # its loop is closed
                task.get_loop().call_soon_threadsafe(task.cancel)

    def end_threads(self) -> None:
        threads, self._threads = self._threads, ThreadPool()
        threads.close()

    def end_loop(self) -> None:
        with self._lock:
            own_loop, self._own_loop = self._own_loop, None
        if own_loop:
            own_loop.close()

    def _finished(self, job: Job) -> None:
        job.run.ended = True
        self._report(job)

    def _loop(self) -> asyncio.AbstractEventLoop:
        if self.callers_loop:
            return self.callers_loop
        with self._lock:
            self._own_loop = self._own_loop or LoopThread()
            return self._own_loop.loop

    def _run(self, job: Job) -> None:
        make_current(job.run)
        signal = job.run.signal
        while (function := job.next) and signal.reason is None:
            try:
                if function.is_async:
                    self._move(job, on_loop=True)
                    return
                if job.pause and signal.wait(job.pause):
                    break
                value = job.call(function)
                if hasattr(type(value), "__await__"):
                    self._move(job, on_loop=True, pending=value)
                    return
                job.returned(value)
            except BaseException as error:
                job.raised(error)
        self._finished(job)

    def _create_tasks(self, jobs: Sequence[Job], pending: Awaitable[object] | None) -> None:
        create_task = asyncio.get_running_loop().create_task
        for job in jobs:
            create_task(self._run_async(job, pending))

    async def _run_async(self, job: Job, pending: Awaitable[object] | None) -> None:
        make_current(job.run)
        signal = job.run.signal
        # Set here, since a task that is cancelled before its first step would never report.
        task = job.task = asyncio.current_task()
        assert task is not None
        while (function := job.next) and signal.reason is None:
            try:
                if pending is None:
                    if not function.is_async:
                        job.task = None
                        self._move(job, on_loop=False)
                        return
                    if job.pause:
                        await asyncio.sleep(job.pause)
                    pending = job.call(function)
                awaitable, pending = pending, None
                job.returned(await awaitable)
            except BaseException as error:
                if isinstance(error, GeneratorExit) and task.get_loop().is_closed():
                    raise  # the garbage collector's, on any thread and under any lock
                if _came_from_outside(error, task):
                    job.interrupted()
                    self._finished(job)
                    raise
                job.raised(error)
        job.task = None
        if inspect.iscoroutine(pending):
            pending.close()
        self._finished(job)

    def _move(self, job: Job, *, on_loop: bool, pending: Awaitable[object] | None = None) -> None:
        job.on_loop = on_loop
        try:
            if on_loop:
                self._loop().call_soon_threadsafe(self._create_tasks, [job], pending)
            else:
                self.start([job], on_loop=False)
        except RuntimeError as error:
            raise InfrastructureError(f"the worker cannot go on with the run: {error}") from None


def _came_from_outside(error: BaseException, task: asyncio.Task[None]) -> bool:
    """Whether the task was cancelled or Ctrl-C was pressed, which is no fault of the agent's."""
    if isinstance(error, asyncio.CancelledError):
        return task.cancelling() > 0
    on_main_thread = threading.current_thread() is threading.main_thread()
    return isinstance(error, KeyboardInterrupt) and on_main_thread
