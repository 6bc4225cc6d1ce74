"""How a run learns that nobody wants its result any more."""

import asyncio
import contextlib
import enum
import logging
import threading
from collections.abc import Callable

log = logging.getLogger("evalplane")

# One lock for all signals, since most runs never touch theirs.
_lock = threading.Lock()


class AbortReason(enum.StrEnum):
    REASSIGNED = "reassigned"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed out"
    NO_LONGER_NEEDED = "no longer needed"
    WORKER_STOPPING = "worker stopping"


class RunAborted(Exception):
    def __init__(self, reason: AbortReason) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"the run was aborted: {self.reason}"


class AbortSignal:
    """Fires at most once. Safe to use from any thread or event loop."""

    reason: AbortReason | None = None
    _event: threading.Event | None = None
    _callbacks: tuple[Callable[[AbortReason], object], ...] = ()

    @property
    def aborted(self) -> bool:
        return self.reason is not None

    def raise_if_aborted(self) -> None:
        if self.reason is not None:
            raise RunAborted(self.reason)

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the abort or the timeout, and return `aborted`."""
        with _lock:
            if self.reason is not None:
                return True
            event = self._event = self._event or threading.Event()
        return event.wait(timeout)

    async def wait_async(self, timeout: float | None = None) -> bool:
        """As `wait`, for async code."""
        loop, fired = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: AbortReason) -> None:
            loop.call_soon_threadsafe(fired.set)

        self.add_callback(wake)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await fired.wait()
        finally:
            self.remove_callback(wake)
        return self.aborted

    def add_callback(self, callback: Callable[[AbortReason], object]) -> None:
        """Call `callback(reason)` on another thread at the abort, or now if that has been."""
        with _lock:
            if self.reason is None:
                self._callbacks += (callback,)
                return
        callback(self.reason)

    def remove_callback(self, callback: Callable[[AbortReason], object]) -> None:
        with _lock:
            self._callbacks = tuple(other for other in self._callbacks if other != callback)

    def abort(self, reason: AbortReason) -> None:
        """Fire the signal: for the worker, and for tests of a run function."""
        with _lock:
            if self.reason is not None:
                return
            self.reason = reason
            callbacks, self._callbacks = self._callbacks, ()
        if self._event:
            self._event.set()
        for callback in callbacks:
            # A callback that blocks must hold up neither the stream nor the other callbacks.
            with contextlib.suppress(RuntimeError):  # no new threads once Python is exiting
                threading.Thread(target=_call, args=(callback, reason), daemon=True).start()


def _call(callback: Callable[[AbortReason], object], reason: AbortReason) -> None:
    try:
        callback(reason)
    except BaseException:
        # Without the error itself, which may quote a holdout item.
        log.warning("a callback of a run's abort signal raised an exception")
