"""Real servers and workers, frozen and killed."""

import contextlib
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from evalplane.v1 import experiments_pb2 as pb
from tests.support.processes import ServerProcess, environment_for
from tests.support.raw import Api, result

NEVER = 10**9


class WorkerProcess:
    def __init__(self, endpoint, name, concurrency, hold_from):
        script = Path(__file__).with_name("worker_process.py")
        self.process = subprocess.Popen(
            [sys.executable, script, name, str(concurrency), str(hold_from)],
            env=environment_for(endpoint),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )
        self.lines = []

    def until(self, beginning, times=1):
        while sum(line.startswith(beginning) for line in self.lines) < times:
            line = self.process.stdout.readline()
            assert line, f"the worker ended before it said {beginning}"
            self.lines.append(line.strip())
        return [line for line in self.lines if line.startswith(beginning)][-1]

    def release(self):
        self.process.stdin.write("release\n")
        self.until("released")

    def stop(self):
        """Return how many runs it completed, and how many failed."""
        self.process.stdin.close()
        return tuple(map(int, self.until("summary").split()[1:]))

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.process.kill()
        self.process.__exit__(*details)


@pytest.fixture
def server(tmp_path, database_url):
    with ServerProcess(tmp_path, database_url, "--lease", "2s") as running:
        yield running


@pytest.fixture
def api(server):
    with contextlib.closing(Api(server.endpoint)) as admin:
        yield admin


def assert_one_result_per_run(api, experiment):
    assert api.settled(experiment).state == pb.EXPERIMENT_STATE_DONE
    runs = api.runs(experiment)
    assert Counter(run.item.input_json for run in runs) == {
        str(n): 1 for n in range(experiment.items)
    }
    assert {run.status for run in runs} == {pb.RUN_STATUS_COMPLETED}
    return runs


def test_frozen_workers_run_is_reassigned_and_it_is_pushed_an_abort(api):
    experiment = api.experiment(1)
    with WorkerProcess(api.endpoint, "frozen", 1, hold_from=0) as frozen:
        frozen.until("holding")
        frozen.process.send_signal(signal.SIGSTOP)
        other = api.worker("other").keep_alive()
        (again,) = other.wait_for_runs(1)
        other.complete(result(again))

        frozen.process.send_signal(signal.SIGCONT)

        assert frozen.until("aborted") == "aborted REASSIGNED"
        frozen.release()
        assert frozen.stop() == (0, 1)
    (run,) = assert_one_result_per_run(api, experiment)
    assert (run.worker_id, run.attempts) == ("other", 2)


def test_frozen_workers_late_result_is_refused(server, api):
    experiment = api.experiment(1)
    with WorkerProcess(api.endpoint, "frozen", 1, hold_from=0) as frozen:
        frozen.until("holding")
        # With the server away, the worker still has its result when it freezes.
        server.kill()
        frozen.release()
        frozen.until("finished")
        frozen.process.send_signal(signal.SIGSTOP)
        server.start()
        with contextlib.closing(Api(server.endpoint)) as again:
            other = again.worker("other").keep_alive()
            (run,) = other.wait_for_runs(1)

            frozen.process.send_signal(signal.SIGCONT)

            assert frozen.stop() == (0, 1)
            assert other.complete(result(run)).stored
            assert assert_one_result_per_run(again, experiment)[0].worker_id == "other"


def test_killing_a_worker_leaves_exactly_one_result_per_run(api):
    experiment = api.experiment(300)
    with WorkerProcess(api.endpoint, "doomed", 8, hold_from=100) as doomed:
        doomed.until("holding", times=8)
        with WorkerProcess(api.endpoint, "survivor", 8, NEVER):
            doomed.process.kill()

            runs = assert_one_result_per_run(api, experiment)

    assert sum(run.attempts == 2 for run in runs) >= 8
    assert {run.worker_id for run in runs} == {"doomed", "survivor"}


@pytest.mark.parametrize("hold_from", [100, NEVER], ids=["with runs held", "at full speed"])
def test_killing_the_server_loses_no_result_and_repeats_no_run(server, api, hold_from):
    experiment = api.experiment(3000)
    with WorkerProcess(api.endpoint, "only", 8, hold_from) as worker:
        worker.until("ran", times=108)
        server.kill()
        worker.release()

        server.start()

        worker.until("ran", times=3000)
        with contextlib.closing(Api(server.endpoint)) as again:
            assert_one_result_per_run(again, experiment)
        assert worker.stop() == (3000, 0)
    assert sum(line.startswith("ran") for line in worker.lines) == 3000


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_database_outage_loses_no_result(postgres, api):
    experiment = api.experiment(50)
    with WorkerProcess(api.endpoint, "only", 8, hold_from=20) as worker:
        worker.until("holding", times=8)
        postgres.stop()
        try:
            worker.release()
            worker.until("finished", times=8)
        finally:
            postgres.start()

        worker.until("ran", times=50)
        assert worker.stop() == (50, 0)
    assert_one_result_per_run(api, experiment)
