"""The demo's agent in worker processes, which can be killed."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalplane.client import Client
from evalplane.demo import agent
from evalplane.errors import EvalplaneError

_CONCURRENCY = 3
_STARTING_SECONDS = 60

Process = subprocess.Popen[bytes]


@contextlib.contextmanager
def running_workers(
    plane: Client, subject: str, names: Iterable[str], directory: Path
) -> Iterator[dict[str, Process]]:
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(_process(plane, subject, name, directory)) for name in names
        }
        _wait_until_connected(plane, workers, directory)
        yield workers


def holds_runs(plane: Client, name: str) -> bool:
    return any(worker.worker_id == name and worker.claims for worker in plane.list_workers())


@contextlib.contextmanager
def _process(plane: Client, subject: str, name: str, directory: Path) -> Iterator[Process]:
    command = [sys.executable, "-m", "evalplane", "worker", f"{agent.__name__}:answer"]
    command += ["--subject", subject, "--worker-id", name, "--concurrency", str(_CONCURRENCY)]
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
    give_up = time.monotonic() + _STARTING_SECONDS
    while missing := workers.keys() - {worker.worker_id for worker in plane.list_workers()}:
        for name in missing:
            if workers[name].poll() is not None or time.monotonic() > give_up:
                log = (directory / f"{name}.log").read_text(errors="replace")
                last_words = log.strip().rpartition("\n")[2]
                raise EvalplaneError(f"{name} did not connect: {last_words or 'it said nothing'}")
        time.sleep(0.05)
