"""Drains a process's workers when it is signalled or reaches its end."""

import atexit
import contextlib
import logging
import os
import signal
import threading
import weakref
from collections.abc import Iterable, Iterator

from evalplane.worker.lifecycle import Lifecycle

log = logging.getLogger("evalplane")

DEFAULT_GRACE = 60.0

_workers: weakref.WeakSet[Lifecycle] = weakref.WeakSet()
_awaited: list[Lifecycle] = []  # by the main thread


def register(worker: Lifecycle) -> None:
    _workers.add(worker)


def drain_on_sigterm() -> None:
    if _on_main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)


def give_back_sigterm() -> None:
    ours = _on_main_thread() and signal.getsignal(signal.SIGTERM) is _on_sigterm
    if ours and not any(worker.started for worker in list(_workers)):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def awaited(worker: Lifecycle) -> Iterator[None]:
    """While the main thread waits for a worker, SIGTERM ends that wait, not the process."""
    waiting = _awaited if _on_main_thread() else []
    waiting.append(worker)
    try:
        yield
    finally:
        waiting.remove(worker)


@contextlib.contextmanager
def stopped_by_signals(worker: Lifecycle, grace: float) -> Iterator[None]:
    """Have the first SIGTERM or Ctrl-C drain the worker, and any further one abort its runs."""
    graces, pid = iter([grace]), os.getpid()

    def stop(seconds: float) -> None:
        if seconds:
            log.warning("stopping after the runs in flight, within %g s; again to abort", seconds)
        worker.stop(seconds)

    def on_signal(number: int, _: object) -> None:
        if os.getpid() != pid:  # a child that a run forked
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        threading.Thread(target=stop, args=(next(graces, 0),), daemon=True).start()

    previous = {one: signal.signal(one, on_signal) for one in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _on_sigterm(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    workers, ends_by_itself = list(_workers), bool(_awaited)

    def drain() -> None:
        _stop_all(workers)
        if not ends_by_itself:
            os.kill(os.getpid(), signal.SIGTERM)

    # Not here: the main thread may hold the worker's lock, or be the loop that its runs need.
    threading.Thread(target=drain, daemon=False).start()


def _at_exit() -> None:
    workers = list(_workers)
    if any(worker.started for worker in workers):
        log.warning("the program has ended, so its worker stops; to keep serving, call wait()")
    _stop_all(workers)


def _stop_all(workers: Iterable[Lifecycle]) -> None:
    graces = {worker: DEFAULT_GRACE if worker.started else 0 for worker in workers}
    for worker in graces:
        worker.stop_claiming()
    for worker, grace in graces.items():
        worker.stop(grace)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _forget_workers() -> None:
    _workers.clear()
    _awaited.clear()


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    # A forked child has none of the workers' threads, and must not wait for them.
    os.register_at_fork(after_in_child=_forget_workers)
