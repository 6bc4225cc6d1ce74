"""Notices time that runs lose through no fault of their own, and gives it back."""

import asyncio
import contextlib
import gc
import threading
import time
from collections.abc import Iterable
from contextvars import Context

from evalplane.worker.job import Job
from evalplane.worker.run import CURRENT_RUN, Run

TICK_SECONDS = 0.1
FROZEN_SECONDS = 0.5  # a shorter gap between ticks is only a busy machine


class Stalls:
    """To be ticked every TICK_SECONDS, from a thread that runs no user code."""

    def __init__(self) -> None:
        self._ticked_at, self._cpu_seconds = time.monotonic(), time.process_time()
        self._answered: threading.Event | None = None

    def tick(self, jobs: Iterable[Job], loop: asyncio.AbstractEventLoop | None, now: float) -> None:
        cpu_seconds = time.process_time()
        gap = now - self._ticked_at
        # Code that holds the GIL delays a tick too, but a frozen process uses no CPU.
        frozen = gap - (cpu_seconds - self._cpu_seconds)
        self._ticked_at, self._cpu_seconds = now, cpu_seconds
        blocked = loop is not None and self._is_blocked(loop)
        blocker = _run_executing_on(loop) if loop and blocked else None
        for job in jobs:
            if blocked and job.on_loop and job.run is not blocker:
                job.give_back(gap, now)
            elif frozen > FROZEN_SECONDS:
                job.give_back(frozen, now)

    def _is_blocked(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether the loop has yet to answer the call that an earlier tick left for it."""
        if self._answered and not self._answered.is_set():
            return True
        self._answered = threading.Event()
        with contextlib.suppress(RuntimeError):  # it is closed
            loop.call_soon_threadsafe(self._answered.set)
        return False


def _run_executing_on(loop: asyncio.AbstractEventLoop) -> Run | None:
    """By the task's context, which the tasks that a run spawns inherit."""
    # `Task.get_context` came only with Python 3.12.
    for part in gc.get_referents(asyncio.current_task(loop)):
        if isinstance(part, Context):
            return part.get(CURRENT_RUN)
    return None
