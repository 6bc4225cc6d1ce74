"""Keeps tracing's own faults from the app."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import ParamSpec

P = ParamSpec("P")

log = logging.getLogger("evalplane")

_reported: set[type[Exception]] = set()


@contextlib.contextmanager
def contained() -> Iterator[None]:
    """Swallow an error, and log the first of its type."""
    try:
        yield
    except Exception as error:
        _report(error)


def harmless(function: Callable[P, None]) -> Callable[P, None]:
    """As `contained`, at a fifth of its cost for each call."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            function(*args, **kwargs)
        except Exception as error:
            _report(error)

    return call


def _report(error: Exception) -> None:
    if type(error) not in _reported:
        _reported.add(type(error))
        # Without the message, which may quote a holdout item.
        log.warning("part of a trace was lost to a %s", type(error).__name__)
