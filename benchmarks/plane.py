"""The workload through the public SDK and a real server process."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import evalplane
from benchmarks import agents, workload
from tests.support.processes import EVALPLANE, ServerProcess, environment_for

SUBJECT = "harness:bench"


@contextlib.contextmanager
def fresh_server(database_url, *options):
    """Yield a client and the server's process."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerProcess(Path(folder), database_url, *options) as server,
        evalplane.Client(server.endpoint.address, server.endpoint.api_key) as plane,
    ):
        yield plane, server.process


def timed(work, *arguments, **options):
    started = time.perf_counter()
    answer = work(*arguments, **options)
    return time.perf_counter() - started, answer


def count(elements):
    return sum(1 for _ in elements)


def command(plane, *arguments):
    """Return what `evalplane ARGUMENTS` prints."""
    environment = environment_for(plane.endpoint)
    return output_of([*EVALPLANE, *map(str, arguments)], env=environment)


def output_of(arguments, **options):
    ended = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert ended.returncode == 0, f"{arguments} failed: {ended.stdout}{ended.stderr}"
    return ended.stdout


def upload(plane, items, dataset="bench", make_input=workload.make_input, **fields):
    rows = ({"input": make_input(number), **fields} for number in range(items))
    assert plane.import_items(dataset, rows, subject=SUBJECT).changes.added == items


def start(plane, dataset="bench", **options):
    return plane.create_experiment(SUBJECT, dataset=dataset, candidate="latest", **options)


def finish(plane, dataset="bench", **options):
    """Start an experiment, and wait until the connected workers have done it."""
    return plane.wait_for_experiment(start(plane, dataset, **options).id)


def worker(plane, run=agents.async_run, concurrency=workload.CONCURRENCY):
    return plane.eval_worker(subjects=[SUBJECT], run=run, concurrency=concurrency)


def worker_command(function, concurrency=workload.CONCURRENCY):
    options = ["--subject", SUBJECT, "--concurrency", str(concurrency)]
    return [*EVALPLANE, "worker", f"benchmarks.agents:{function}", *options]


@contextlib.contextmanager
def worker_processes(plane, arguments, number=1):
    """Enter once all of them are connected."""

    def connected():
        return {each.worker_id for each in plane.list_workers()}

    earlier, environment = connected(), environment_for(plane.endpoint)
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        processes = []
        for _ in range(number):
            process = subprocess.Popen(arguments, env=environment, stdout=log, stderr=log)
            processes.append(stack.enter_context(process))
            stack.callback(process.terminate)
        while len(connected() - earlier) < number:
            if any(process.poll() is not None for process in processes):
                log.seek(0)
                raise RuntimeError(f"a worker ended: {log.read().decode()}")
            time.sleep(0.05)
        yield


def check_stored(plane, experiment, scores=1):
    """Every run of the candidate has completed, with all of its scores."""
    arm = plane.get_report(experiment.id).report.candidate
    assert (arm.runs, arm.failed, arm.invalid) == (experiment.items, 0, 0), arm
    assert [score.items for score in arm.scores] == [experiment.items] * scores, arm
