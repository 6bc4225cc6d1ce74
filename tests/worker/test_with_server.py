"""The worker against a real server."""

import asyncio
import contextlib
import http.server
import math
import signal
import subprocess
import sys
import threading
import urllib.request

import pytest

from evalplane import errors
from evalplane.connection import Endpoint
from evalplane.v1.experiments_pb2 import (
    RUN_STATUS_COMPLETED,
    RUN_STATUS_FAILED,
    RUN_STATUS_INVALID,
)
from evalplane.worker import AsyncEvalWorker, EvalWorker, Result, RunSummary
from tests.support.postgres import free_port
from tests.support.processes import ServerProcess, environment_for
from tests.worker.desk import SUBJECT, Desk
from tests.worker.scripted_server import PATIENCE


def test_start_says_in_one_line_what_is_wrong(desk):
    address, key = desk.endpoint.address, desk.endpoint.api_key
    for endpoint, subject, kind in [
        (Endpoint(address, "wrong"), SUBJECT, errors.Unauthenticated),
        (Endpoint(address, key), "harness:nobody", errors.NotFound),
        (Endpoint(f"127.0.0.1:{free_port()}", key), SUBJECT, errors.Unavailable),
    ]:
        worker = EvalWorker(endpoint, subjects=[subject], run=print)
        for call in (worker.start, worker.run_once):
            with pytest.raises(kind, match=r"\A.+\Z"):
                call()
            worker.stop()


async def test_subjects_may_be_a_function_that_is_called_when_work_begins(desk):
    for kind in (EvalWorker, AsyncEvalWorker):
        for begin in ("start", "run_once"):
            found = []
            worker = kind(desk.endpoint, subjects=found.copy, run=print)
            with pytest.raises(errors.InvalidInput, match="at least one subject"):
                await getattr(worker, begin)()
            found.append("harness:nobody")
            with pytest.raises(errors.NotFound, match="harness:nobody"):
                await getattr(worker, begin)()


def test_run_once_loop_finishes_an_experiment_whose_runs_throw_once(endpoint):
    def run(run):
        if run.item.input % 5 == 0 and run.attempt == 1:
            raise ValueError("once")
        return run.item.input

    desk = Desk(endpoint)
    desk.experiment(range(20))
    worker = desk.worker(run, concurrency=3)
    while worker.run_once().claimed:
        pass
    assert desk.plane.get_experiment(desk.id).finished_runs == 20
    assert worker.summary == RunSummary(claimed=24, completed=20, failed=4)


def test_bad_output_bad_score_and_timeout_each_end_only_their_own_run(desk):
    results = {"fine": Result(1, {"ok": 1}), "set": {1}, "nan": Result(1, {"ok": math.nan})}
    desk.experiment([*results, "slow"], timeout=1)
    with desk.worker(lambda run: results.get(run.item.input) or run.signal.wait()):
        runs = desk.runs()
    assert {name: (run.status, run.attempts) for name, run in runs.items()} == {
        "fine": (RUN_STATUS_COMPLETED, 1),
        "set": (RUN_STATUS_FAILED, 1),
        "nan": (RUN_STATUS_INVALID, 1),
        "slow": (RUN_STATUS_FAILED, 1),
    }
    assert runs["nan"].output_json == "1"


@pytest.fixture
def ask_model():
    """Calls a model that answers each question's first asking with a 429."""
    asked = set()

    class Model(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in asked else 429)
            asked.add(self.path)
            self.send_header("Retry-After", "0")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(question):
            with opener.open(f"http://127.0.0.1:{model.server_port}/{question}") as reply:
                return reply.status

        yield ask
        model.shutdown()


def test_429_from_the_agents_model_or_the_judge_lowers_no_score(desk, ask_model):
    desk.experiment(["a", "b"])
    with desk.worker(
        lambda run: [run.item.input, ask_model(run.item.input)],
        grade=lambda output, _: ask_model(f"judge/{output[0]}") == 200,
    ):
        runs = desk.runs()
    arm = desk.plane.get_report(desk.id).report.candidate
    assert [run.attempts for run in runs.values()] == [2, 2]
    assert (arm.failed, arm.invalid, arm.scores[0].mean) == (0, 0, 1)


async def test_async_worker_runs_on_the_callers_loop(desk):
    loop = asyncio.get_running_loop()

    async def run(run):
        return asyncio.get_running_loop() is loop

    desk.experiment(range(4))
    worker = desk.worker(run, AsyncEvalWorker, concurrency=1)
    assert await worker.run_once() == RunSummary(claimed=1, completed=1)
    async with worker:
        runs = await asyncio.to_thread(desk.runs)
    assert [run.output_json for run in runs.values()] == ["true"] * 4


def test_result_made_while_the_server_is_down_is_delivered_after_its_restart(tmp_path):
    started, server_is_down = threading.Event(), threading.Event()

    def run(run):
        started.set()
        return server_is_down.wait(PATIENCE)

    with ServerProcess(tmp_path, None) as server:
        desk = Desk(server.endpoint)
        desk.experiment(["only"])
        with desk.worker(run) as worker:
            assert started.wait(PATIENCE)
            server.stop()
            server_is_down.set()
            server.start()
            assert desk.runs()["only"].attempts == 1
        assert worker.summary == RunSummary(claimed=1, completed=1)


SCRIPT = """
import os, signal, sys, threading, time
import evalplane

running = threading.Event()

def run(run):
    print("running", flush=True)
    running.set()
    return os.read(0, 1).decode()

worker = evalplane.Client().eval_worker(subjects=["harness:desk"], run=run, concurrency=1)
"""
# Lets the test see that a drain has begun.
ANNOUNCE_DRAIN = """
from evalplane.worker.lifecycle import Lifecycle
stop = Lifecycle.stop
def announced(self, grace):
    self.stop_claiming()
    print("draining", flush=True)
    stop(self, grace)
Lifecycle.stop = announced
"""


@contextlib.contextmanager
def script(desk, ending):
    """A process in the middle of its first run, which returns when stdin gives it a byte."""
    desk.experiment(["a", "b"])
    command = [sys.executable, "-c", SCRIPT + ANNOUNCE_DRAIN + ending]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment_for(desk.endpoint), **pipes) as process:
        try:
            assert process.stdout.readline() == "running\n"
            yield process
        finally:
            process.kill()


# The run holds back its line until the handlers are in place.
UNTIL_SIGNALLED = """
def once_handled(run, run_it=run):
    while signal.getsignal(signal.SIGINT) != signal.getsignal(signal.SIGTERM):
        time.sleep(0.01)
    return run_it(run)
worker = evalplane.Client().eval_worker(subjects="harness:desk", run=once_handled, concurrency=1)
worker.start()
worker.run_until_signalled()
"""
WAITING = """
def once_awaited(run, run_it=run):
    while not evalplane.worker.shutdown._awaited:
        time.sleep(0.01)
    return run_it(run)
worker = evalplane.Client().eval_worker(subjects="harness:desk", run=once_awaited, concurrency=1)
worker.start()
worker.wait()
"""


@pytest.mark.parametrize(
    ("ending", "sent", "code"),
    [
        ("worker.start(); threading.Event().wait()", signal.SIGTERM, -signal.SIGTERM),
        (WAITING, signal.SIGTERM, 0),
        (UNTIL_SIGNALLED, signal.SIGTERM, 0),
        (UNTIL_SIGNALLED, signal.SIGINT, 0),
        ("worker.start(); running.wait()", None, 0),
    ],
    ids=["SIGTERM", "SIGTERM in wait", "SIGTERM until signalled", "Ctrl-C", "end of the script"],
)
def test_process_finishes_its_run_and_claims_no_more_before_it_ends(desk, ending, sent, code):
    with script(desk, ending) as process:
        if sent:
            process.send_signal(sent)
        assert process.stdout.readline() == "draining\n"
        process.communicate("x", timeout=PATIENCE)
        assert process.returncode == code
    assert [run.output_json for run in desk.plane.export_runs(desk.id)] == ['"x"']


def test_second_signal_aborts_and_releases_the_run(desk):
    with script(desk, UNTIL_SIGNALLED) as process:
        for _ in range(2):
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "draining\n"
        assert process.wait(PATIENCE) == 0
    with desk.worker(lambda run: "next worker"):
        runs = desk.runs().values()
    assert sorted((run.attempts, len(run.failed_attempts)) for run in runs) == [(1, 0), (2, 0)]


def test_process_exits_after_a_run_once_loop(desk):
    with script(desk, "while worker.run_once().claimed: pass") as process:
        process.communicate("xy", timeout=PATIENCE)
        assert process.returncode == 0
    assert {run.output_json for run in desk.runs().values()} == {'"x"', '"y"'}


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_sigterm_is_taken_only_from_its_default_and_is_given_back(desk, handler):
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        with desk.worker(print):
            assert (signal.getsignal(signal.SIGTERM) == handler) is (handler is print)
        assert signal.getsignal(signal.SIGTERM) == handler
    finally:
        signal.signal(signal.SIGTERM, previous)
