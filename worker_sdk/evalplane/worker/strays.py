"""Notices code that works for a run but has lost it: on a bare thread, or after the run's end."""

import contextlib
import logging
import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Protocol

from evalplane.worker.failures import InfrastructureError
from evalplane.worker.run import Run

log = logging.getLogger("evalplane")

_CURE = "hand the thread or task run.bind(function) in place of the function"


class StrayCall(InfrastructureError):
    """The fault is in how the app is wired, and says nothing of a version."""


class Holder(Protocol):
    def runs(self) -> Iterable[Run]:
        """Safe to call from any thread, with no lock."""


# A WeakSet cannot be read while another thread adds to it.
_holders: set[weakref.ref[Holder]] = set()
_only_working: list[None] = []
_logged: set[str] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holders.clear)


def watch(holder: Holder) -> None:
    """Count its runs as in flight, for as long as it lives."""
    _holders.add(weakref.ref(holder, _holders.discard))


@contextlib.contextmanager
def only_working() -> Iterator[None]:
    """Declare that this process serves no production meanwhile."""
    _only_working.append(None)
    try:
        yield
    finally:
        _only_working.pop()


def is_only_working() -> bool:
    return bool(_only_working)


def in_flight(subject: str | None = None) -> Iterator[Run]:
    """This process's runs, or those that name a version of `subject`."""
    for reference in list(_holders):
        if holder := reference():
            for run in holder.runs():
                if not run.ended and (subject is None or run.version_of(subject)):
                    yield run


def check(subject: str, run: Run | None) -> None:
    """Raise StrayCall if a use of `subject`, with `run` current, must be meant for another run."""
    if run is None:
        if _holders and (_only_working or subject not in _logged) and any(in_flight(subject)):
            _outside_runs(subject)
    elif run.ended:
        error = StrayCall(
            f"{subject} was resolved by a task or thread that was started in a run, and has "
            f"outlived it; start it outside any run, and {_CURE}"
        )
        if not run.signal.aborted:  # an abort leaves threads behind in any app
            _invalidate(subject, error)
        raise error


def _outside_runs(subject: str) -> None:
    what = f"{subject} was used with no current run, while a run of it was in flight"
    if _only_working:
        error = StrayCall(f"{what}; a bare thread or thread pool loses the run, so {_CURE}")
        _invalidate(subject, error)
        raise error
    _logged.add(subject)
    log.warning("%s, and got the live version; if that call was for the run, %s", what, _CURE)


def _invalidate(subject: str, error: StrayCall) -> None:
    """Any of these runs may be the caller, and its code may swallow the error."""
    for run in in_flight(subject):
        run.invalid_because = f"StrayCall: {error}"
