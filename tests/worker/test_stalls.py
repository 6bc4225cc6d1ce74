"""Timeouts blame only the run that took the time."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest

from evalplane.v1.experiments_pb2 import RUN_STATUS_COMPLETED
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT, ERROR_KIND_INFRASTRUCTURE
from evalplane.worker import ledger
from evalplane.worker.job import Job, UserFunction
from evalplane.worker.stalls import Stalls
from tests.support.processes import environment_for
from tests.worker.scripted_server import PATIENCE, VERSION, assigned, claim


def blocking_agent(gate, *, in_child_task=False):
    """The run "blocker" blocks the loop once "victim" has started, until the gate opens."""
    victim_started, unblocked = asyncio.Event(), asyncio.Event()

    async def block():
        unblocked.set()
        gate.wait(PATIENCE)

    async def run(run):
        if run.item.input == "victim":
            victim_started.set()
            await unblocked.wait()
        else:
            await victim_started.wait()
            await (asyncio.create_task(block()) if in_child_task else block())

    return run


@pytest.mark.parametrize("in_child_task", [False, True])
@pytest.mark.parametrize("wrapped", [False, True])
def test_blocked_loop_fails_only_the_run_that_blocks_it(server, gate, in_child_task, wrapped):
    agent = blocking_agent(gate, in_child_task=in_child_task)
    _, stream = server.start((lambda run: agent(run)) if wrapped else agent)
    stream.assign(assigned(0, "victim", timeout=1), assigned(1, "blocker", timeout=1))

    blamed = stream.result()
    gate.set()
    spared = stream.result()

    assert (blamed.claim, blamed.error.kind) == (claim(1), ERROR_KIND_AGENT)
    assert (spared.claim, spared.HasField("error")) == (claim(0), False)
    assert spared.seconds < blamed.seconds


def test_held_up_run_is_released_before_the_server_would_time_it_out(server, gate):
    _, stream = server.start(blocking_agent(gate), welcome={"heartbeat": 0.05})
    stream.assign(assigned(0, "victim", timeout=1), assigned(1, "blocker"))

    frame = stream.next("release", "complete")

    assert (list(frame.release.claims), list(frame.heartbeat.claims)) == ([claim(0)], [claim(1)])


def test_run_that_is_held_up_every_time_ends_as_an_infrastructure_error(server, gate):
    _, stream = server.start(blocking_agent(gate), welcome={"heartbeat": 0.05})
    last = assigned(0, "victim", timeout=1, attempt=ledger.RELEASED_ATTEMPTS + 1)
    stream.assign(last, assigned(1, "blocker"))

    frame = stream.next("release", "complete")

    assert [result.error.kind for result in frame.complete.results] == [ERROR_KIND_INFRASTRUCTURE]


def test_timed_out_run_reports_its_seconds(desk):
    desk.experiment(["slow"], timeout=0.3)
    with desk.worker(lambda run: run.signal.wait()):
        assert desk.runs()["slow"].seconds > 0


FROZEN = """
import os, signal, time, evalplane

def run(run):
    os.kill(os.getpid(), signal.SIGSTOP)
    run.signal.wait(0.3)  # for the worker to look at the time

evalplane.Client().eval_worker(subjects=["harness:desk"], run=run).run_once()
"""


def test_time_in_which_the_process_was_frozen_is_given_back(desk):
    desk.experiment(["only"], timeout=1.5)
    with subprocess.Popen(
        [sys.executable, "-c", FROZEN], env=environment_for(desk.endpoint)
    ) as process:
        try:
            os.waitpid(process.pid, os.WUNTRACED)
            time.sleep(1.5)  # the freeze itself
            process.send_signal(signal.SIGCONT)
            run = desk.runs()["only"]
        finally:
            process.kill()

    assert (run.status, run.attempts) == (RUN_STATUS_COMPLETED, 1)


def test_time_in_which_a_run_held_the_gil_is_not_given_back(monkeypatch):
    job = Job(assigned(0), {VERSION.id: VERSION}, UserFunction(print, "run"), None, now=0)
    stalls, deadline = Stalls(), job.deadline
    cpu_seconds = time.process_time() + 60
    monkeypatch.setattr(time, "process_time", lambda: cpu_seconds)

    stalls.tick([job], None, time.monotonic() + 50)

    assert job.deadline == deadline
