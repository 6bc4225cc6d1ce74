"""The event log that a workflow engine writes to."""

import contextlib
import enum
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from evalplane.worker import InfrastructureError, RunAborted


class EventKind(enum.StrEnum):
    STARTED = "started"
    COMPLETED = "completed"
    FAILED = "failed"


@dataclass(frozen=True)
class Event:
    """The start or end of a workflow run or, with `step`, of one attempt at a step."""

    kind: EventKind
    run_id: str
    step: str | None = None
    attempt: int = 1
    value: Any = None  # the input, the output or the error's text, by kind
    time_ns: int = field(default_factory=time.time_ns)


class World(Protocol):
    """Several runs may use one World at once, from any thread.

    A World may also have `inside(started)`, a context manager in which the engine does the work
    that the event began.
    """

    def append(self, event: Event) -> None:
        """Keep the event. An error here fails the run, as an infrastructure error."""

    def events(self, run_id: str) -> list[Event]:
        """The run's events in the order appended; none for a run that it does not know."""


@contextlib.contextmanager
def blaming_the_world() -> Iterator[None]:
    """A full disk, say, tells nothing of the workflow."""
    try:
        yield
    except (InfrastructureError, RunAborted):
        raise
    except Exception as error:
        raise InfrastructureError(f"the World failed: {type(error).__name__}: {error}") from error
