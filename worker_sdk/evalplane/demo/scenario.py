"""A real server and two workers: an experiment in which one is killed, then two proposals."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from evalplane import embedding
from evalplane.client import Client
from evalplane.demo import agent, tickets
from evalplane.demo.workers import Process, holds_runs, running_workers
from evalplane.v1.experiments_pb2 import Experiment, GetReportResponse
from evalplane.v1.proposals_pb2 import Proposal
from evalplane.v1.runs_pb2 import ERROR_KIND_WORKER_LOST

SUBJECT = "harness:support-desk"
DATASET = "tickets"
SURVIVOR, VICTIM = "worker-1", "worker-2"

# Short, so that nobody waits long for the killed worker's runs.
_LEASE_SECONDS = 3
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Counts:
    planned: int
    with_one_result: int
    taken_over: int


@dataclass(frozen=True)
class Stage:
    """A server that has the tickets and a live first version, and its workers."""

    plane: Client
    workers: dict[str, Process]
    advance: Callable[[int, int], None]

    def experiment_with_a_kill(self, on_kill: Callable[[int, int], None]) -> GetReportResponse:
        """Try the good change on the dev tickets. `on_kill` is told the runs done and planned."""
        draft = self.plane.create_version(SUBJECT, agent.FIRST_VERSION | agent.GOOD_CHANGE)
        experiment = self.plane.create_experiment(
            SUBJECT, dataset=DATASET, candidate=draft.number, baseline="live"
        )
        victim = self.workers[VICTIM]
        for update in self.plane.watch_experiment(experiment.id, timeout=_PATIENCE_SECONDS):
            done, planned = update.finished_runs, update.planned_runs
            self.advance(done, planned)
            if victim.returncode is None and done >= planned / 4 and holds_runs(self.plane, VICTIM):
                victim.kill()
                victim.wait()
                on_kill(done, planned)
        return self.plane.get_report(experiment.id)

    def count_results(self, experiment: Experiment) -> Counts:
        runs = list(self.plane.export_runs(experiment.id))
        results = Counter((run.item.number, run.arm, run.trial) for run in runs)
        lost = [
            attempt
            for run in runs
            for attempt in run.failed_attempts
            if attempt.worker_id == VICTIM and attempt.error.kind == ERROR_KIND_WORKER_LOST
        ]
        return Counts(experiment.planned_runs, list(results.values()).count(1), len(lost))

    def verdict_on(self, changes: object, title: str) -> Proposal:
        proposal = self.plane.propose(SUBJECT, changes=changes, title=title)
        for update in self.plane.watch_proposal(proposal.id, timeout=_PATIENCE_SECONDS):
            self.advance(update.evidence.finished_runs, update.evidence.planned_runs)
        return update


@contextlib.contextmanager
def staged(advance: Callable[[int, int], None]) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="evalplane-demo-") as name:
        directory = Path(name)
        settings = embedding.ServerSettings(directory / "data", lease_seconds=_LEASE_SECONDS)
        with (
            embedding.embedded(settings) as endpoint,
            Client(endpoint.address, endpoint.api_key) as plane,
        ):
            plane.import_items(DATASET, tickets.ITEMS, subject=SUBJECT)
            plane.create_version(SUBJECT, agent.FIRST_VERSION, live=True)
            with running_workers(plane, SUBJECT, (SURVIVOR, VICTIM), directory) as workers:
                yield Stage(plane, workers, advance)
