"""A real server, two worker processes and one experiment, during which a worker is killed."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from evalplane import embedding
from evalplane.client import Client
from evalplane.demo import agent, tickets
from evalplane.errors import EvalplaneError
from evalplane.v1.experiments_pb2 import Experiment, GetReportResponse
from evalplane.v1.runs_pb2 import ERROR_KIND_WORKER_LOST

SUBJECT = "harness:support-desk"
DATASET = "tickets"
SURVIVOR, VICTIM = "worker-1", "worker-2"

_CONCURRENCY = 3
# Short, so that nobody waits long for the killed worker's runs.
_LEASE_SECONDS = 3
_PATIENCE_SECONDS = 60

Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Counts:
    planned: int
    with_one_result: int
    taken_over: int


@dataclass(frozen=True)
class Outcome:
    answer: GetReportResponse
    counts: Counts


def play(narrate: Callable[[str], None], advance: Callable[[int, int], None]) -> Outcome:
    narrate(
        "A support desk routes tickets to teams. Its agent is a few keyword rules, kept in its "
        "version: it uses no model and no API key. Version 2 knows more words. Is it better?"
    )
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="evalplane-demo-")))
        settings = embedding.ServerSettings(directory / "data", lease_seconds=_LEASE_SECONDS)
        endpoint = stack.enter_context(embedding.embedded(settings))
        plane = stack.enter_context(Client(endpoint.address, endpoint.api_key))
        narrate(f"- Started a server on {endpoint.address}, in a temporary directory.")

        dataset = plane.import_items(DATASET, tickets.ITEMS, subject=SUBJECT).dataset
        first = plane.create_version(SUBJECT, agent.FIRST_VERSION, live=True)
        second = plane.create_version(SUBJECT, agent.SECOND_VERSION)
        narrate(
            f"- Added {dataset.dev_items} tickets, and versions {first.number} and {second.number}."
        )

        workers = {
            name: stack.enter_context(_worker_process(plane, name, directory))
            for name in (SURVIVOR, VICTIM)
        }
        _wait_until_connected(plane, workers, directory)
        pids = " and ".join(f"{name} (pid {process.pid})" for name, process in workers.items())
        narrate(f"- Started {pids}.")

        experiment = plane.create_experiment(
            SUBJECT, dataset=DATASET, candidate=second.number, baseline=first.number
        )
        victim = workers[VICTIM]
        for update in plane.watch_experiment(experiment.id, timeout=_PATIENCE_SECONDS):
            done, planned = update.finished_runs, update.planned_runs
            advance(done, planned)
            if victim.returncode is None and done >= planned / 3 and _holds_runs(plane, VICTIM):
                victim.kill()
                victim.wait()
                narrate(f"- Killed {VICTIM} with SIGKILL, mid-run, after {done} of {planned} runs.")
        return Outcome(plane.get_report(experiment.id), _count_results(plane, experiment))


@contextlib.contextmanager
def _worker_process(plane: Client, name: str, directory: Path) -> Iterator[Process]:
    command = [sys.executable, "-m", "evalplane", "worker", f"{agent.__name__}:answer"]
    command += ["--subject", SUBJECT, "--worker-id", name, "--concurrency", str(_CONCURRENCY)]
    access = {
        "EVALPLANE_ADDRESS": plane.endpoint.address,
        "EVALPLANE_API_KEY": plane.create_key("worker", name=name).secret,
    }
    with (
        (directory / f"{name}.log").open("wb") as log,
        subprocess.Popen(
            command, cwd=directory, env=os.environ | access, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _wait_until_connected(plane: Client, workers: dict[str, Process], directory: Path) -> None:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while missing := workers.keys() - {worker.worker_id for worker in plane.list_workers()}:
        for name in missing:
            if workers[name].poll() is not None or time.monotonic() > give_up:
                log = (directory / f"{name}.log").read_text(errors="replace")
                last_words = log.strip().rpartition("\n")[2]
                raise EvalplaneError(f"{name} did not connect: {last_words or 'it said nothing'}")
        time.sleep(0.05)


def _holds_runs(plane: Client, name: str) -> bool:
    return any(worker.worker_id == name and worker.claims for worker in plane.list_workers())


def _count_results(plane: Client, experiment: Experiment) -> Counts:
    runs = list(plane.export_runs(experiment.id))
    results = Counter((run.item.number, run.arm, run.trial) for run in runs)
    lost = [
        attempt
        for run in runs
        for attempt in run.failed_attempts
        if attempt.worker_id == VICTIM and attempt.error.kind == ERROR_KIND_WORKER_LOST
    ]
    return Counts(experiment.planned_runs, list(results.values()).count(1), len(lost))
