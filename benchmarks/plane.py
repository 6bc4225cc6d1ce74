"""The workload through the public SDK and a real server process."""

import contextlib
import tempfile
import time
from pathlib import Path

import evalplane
from benchmarks import workload
from tests.support.processes import ServerProcess

SUBJECT = "harness:bench"


def sync_run(run):
    output = workload.answer(run.item.input)
    return evalplane.Result(output=output, scores={"score": workload.score(output)})


async def async_run(run):
    return sync_run(run)


@contextlib.contextmanager
def fresh_server(database_url):
    """Yield a client and the server's process."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerProcess(Path(folder), database_url) as server,
        evalplane.Client(server.endpoint.address, server.endpoint.api_key) as plane,
    ):
        yield plane, server.process


def timed(work):
    started = time.perf_counter()
    answer = work()
    return time.perf_counter() - started, answer


def upload(plane, runs):
    items = ({"input": workload.make_input(number)} for number in range(runs))
    plane.import_items("bench", items, subject=SUBJECT)


def start(plane):
    plane.create_version(SUBJECT, {})
    return plane.create_experiment(SUBJECT, dataset="bench", candidate="latest")


def drain(plane, experiment, run=async_run, concurrency=workload.CONCURRENCY):
    with plane.eval_worker(subjects=[SUBJECT], run=run, concurrency=concurrency):
        plane.wait_for_experiment(experiment.id)


def check_stored(plane, experiment):
    (score,) = plane.get_report(experiment.id).report.candidate.scores
    assert score.items == experiment.planned_runs


def runs_per_second(database_url, runs, **worker):
    with fresh_server(database_url) as (plane, _):
        upload(plane, runs)
        experiment = start(plane)
        seconds, _ = timed(lambda: drain(plane, experiment, **worker))
        check_stored(plane, experiment)
    return runs / seconds
