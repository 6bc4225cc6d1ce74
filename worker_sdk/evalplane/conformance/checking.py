"""Plays scenarios to a command, each with its own server and process."""

import contextlib
import queue
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from evalplane.conformance.process import WorkerProcess
from evalplane.conformance.record import Mistake, Record
from evalplane.conformance.scenarios import SCENARIOS
from evalplane.conformance.server import Heard, scripted_server
from evalplane.conformance.stage import Stage


@dataclass(frozen=True)
class Outcome:
    scenario: str
    mistake: str | None = None
    printed: list[str] = field(default_factory=list)  # the worker's last lines, after a mistake


def check(command: Sequence[str], scenarios: Iterable[str], patience: float) -> Iterator[Outcome]:
    """Stops early at a worker that sends no valid Hello, since it would fail them all alike."""
    for name in scenarios:
        heard: queue.SimpleQueue[Heard] = queue.SimpleQueue()
        with (
            scripted_server(heard.put) as endpoint,
            contextlib.closing(WorkerProcess(command, endpoint)) as worker,
        ):
            record = Record(endpoint.api_key)
            try:
                SCENARIOS[name](Stage(worker, heard, record, patience))
                outcome = Outcome(name)
            except Mistake as mistake:
                outcome = Outcome(name, str(mistake), worker.last_lines())
        yield outcome
        if not record.streams:
            return
