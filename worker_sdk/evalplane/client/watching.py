"""Following an experiment or a proposal to its end, across a server's restarts."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from evalplane.client.transport import RETRY_PAUSE_SECONDS
from evalplane.errors import Unavailable
from evalplane.v1.experiments_pb2 import Experiment
from evalplane.v1.proposals_pb2 import Proposal

Watched = TypeVar("Watched", Experiment, Proposal)

log_note = logging.getLogger("evalplane").warning


def watch(
    get: Callable[[], Watched],
    stream: Callable[[float | None], Iterator[Watched]],
    *,
    while_state: int,
    address: str,
    timeout: float | None,
    on_note: Callable[[str], None],
) -> Iterator[Watched]:
    """Yield from `stream`, which takes the seconds left, and open it again whenever it breaks."""
    began = time.monotonic()
    # A server that was never reached is an error, not an outage to sit out.
    first = get()
    told: set[str] = set()
    away = False
    while True:
        try:
            for update in stream(None if timeout is None else began + timeout - time.monotonic()):
                if away:
                    on_note("the server is back")
                    away = False
                for warning in update.warnings:
                    if warning not in told:
                        told.add(warning)
                        on_note(warning)
                yield update
                if update.state != while_state:
                    return
        except Unavailable:
            pass
        time.sleep(RETRY_PAUSE_SECONDS)
        if timeout is not None and time.monotonic() >= began + timeout:
            noun = first.DESCRIPTOR.name.lower()
            raise TimeoutError(f"{noun} {first.id} has not ended after {timeout:g} s")
        if not away:
            on_note(f"lost the server at {address}; waiting for it to come back")
            away = True
