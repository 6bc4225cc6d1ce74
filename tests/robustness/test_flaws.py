"""The checker finds flaws that are patched into a real server. Each step waits for the last."""

import asyncio
import contextlib
import sqlite3

import pytest

from evalplane.data_dir import DataDir
from evalplane.v1.leases_pb2 import ServerFrame, WorkerFrame
from tests.robustness import checker, final_state, history
from tests.robustness.cluster import ROOT, server_command
from tests.support import processes
from tests.support.raw import SUBJECT, Api, RawWorker, result


class RecordedWorker(RawWorker):
    def __init__(self, api, frames_file):
        self._frames_file = frames_file
        super().__init__(api, frames_file.stem, [SUBJECT])

    def send(self, **parts):
        history.record(self._frames_file, WorkerFrame(**parts))
        super().send(**parts)

    def next(self, part):
        received = super().next(part)
        history.record(self._frames_file, ServerFrame(**{part: received}))
        return received


@pytest.fixture
def server(flaw, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(processes, "EVALPLANE", server_command(flaw))
    with processes.ServerProcess(tmp_path, None, "--lease", "1h") as running:
        yield running


@pytest.fixture
def connect(server, tmp_path):
    """Connects a worker, to an experiment of one run."""
    with contextlib.closing(Api(server.endpoint)) as api, contextlib.ExitStack() as workers:
        api.experiment(1)

        def worker(name):
            connected = RecordedWorker(api, tmp_path / f"{name}.frames")
            workers.callback(connected.vanish)
            return connected

        yield worker


def broken_checks(folder):
    state = asyncio.run(final_state.read(None, folder))
    return set(checker.check(history.read(folder), state, checker.Orders(concurrency=1)))


@pytest.mark.parametrize("flaw", ["no-fence", None])
def test_checker_catches_a_removed_fence(flaw, server, connect, tmp_path):
    slow, quick = connect("slow"), connect("quick")
    (first,) = slow.wait_for_runs(1)
    with contextlib.closing(sqlite3.connect(DataDir(tmp_path).database_file, 30)) as db, db:
        db.execute("UPDATE streams SET expires_at = 0 WHERE worker = 'slow'")
    (second,) = quick.wait_for_runs(1)
    slow.complete(result(first, output_json='"slow, attempt 1"'))
    quick.complete(result(second, output_json='"quick, attempt 2"'))
    server.kill()

    if flaw:
        assert "superseded_claims_are_refused" in broken_checks(tmp_path)
    else:
        assert not broken_checks(tmp_path)


@pytest.mark.parametrize("flaw", ["early-ack"])
def test_checker_catches_an_ack_before_the_commit(server, connect, tmp_path):
    worker = connect("only")
    (run,) = worker.wait_for_runs(1)
    with contextlib.closing(sqlite3.connect(DataDir(tmp_path).database_file, 30)) as db:
        db.execute("BEGIN IMMEDIATE")  # holds the commit back
        worker.complete(result(run))
        server.kill()

    assert "acknowledged_results_are_present" in broken_checks(tmp_path)
