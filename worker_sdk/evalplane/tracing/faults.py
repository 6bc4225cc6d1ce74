"""Keeps tracing's own faults from the app."""

import contextlib
import logging
from collections.abc import Iterator

log = logging.getLogger("evalplane")

_reported: set[type[Exception]] = set()


@contextlib.contextmanager
def contained() -> Iterator[None]:
    """Swallow an error, and log the first of its type. Also a decorator."""
    try:
        yield
    except Exception as error:
        if type(error) not in _reported:
            _reported.add(type(error))
            # Without the message, which may quote a holdout item.
            log.warning("part of a trace was lost to a %s", type(error).__name__)
