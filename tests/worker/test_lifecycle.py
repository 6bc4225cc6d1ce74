"""Starting, reconnecting, stopping and run_once, against a scripted server."""

import asyncio
import queue
import threading

import grpc
import pytest

from evalplane import errors
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.runs_pb2 import ERROR_KIND_INFRASTRUCTURE
from evalplane.worker import AbortReason, AsyncEvalWorker, RunSummary, lifecycle
from evalplane.worker import stream as stream_module
from tests.worker.scripted_server import PATIENCE, assigned, claim

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE


def echo(run):
    return run.item.input


class Held:
    """A run function that returns when it is let go, or at an abort."""

    def __init__(self):
        self.runs = queue.SimpleQueue()
        self.let_go = threading.Event()

    def __call__(self, run):
        run.signal.add_callback(lambda _: self.let_go.set())
        self.runs.put(run)
        self.let_go.wait(PATIENCE)
        return "paid for"

    def started(self):
        return self.runs.get(timeout=PATIENCE)


def test_start_gives_up_on_a_server_that_never_welcomes(server, monkeypatch):
    monkeypatch.setattr(stream_module, "WELCOME_SECONDS", 0.05)
    with pytest.raises(errors.Unavailable, match="scripted:1 does not answer"):
        server.worker(echo).start()


@pytest.mark.parametrize("how", ["broken", "drained"])
def test_outage_loses_no_work_and_is_logged_once(server, caplog, how):
    held = Held()
    _, first = server.start(lambda run: held(run) if run.item.input else "early")
    first.assign(assigned(0, False), assigned(1, True))
    unacknowledged = first.result()
    if how == "drained":
        first.send(drain=pb.Drain())
    else:
        first.end(UNAVAILABLE, "the database is away")
    server.accept().end(UNAVAILABLE, "still away")
    second = server.accept()
    assert second.hello.worker_id == first.hello.worker_id
    assert list(second.hello.claims) == [claim(1), claim(0)]

    held.let_go.set()
    results = second.welcome().results(2)
    assert results[0] == unacknowledged
    assert results[1].output_json == '"paid for"'
    assert second.credit == 8
    assert [line.endswith("reconnects") for line in caplog.messages] == [True]


def test_revoked_key_ends_the_worker_and_wait_says_why(server):
    held = Held()
    worker, stream = server.start(held)
    stream.assign(assigned(0))
    run = held.started()
    stream.end(grpc.StatusCode.UNAUTHENTICATED, "the key was revoked")
    with pytest.raises(errors.Unauthenticated, match="revoked"):
        worker.wait()
    assert run.signal.reason is AbortReason.WORKER_STOPPING


def test_stop_withdraws_credit_and_waits_for_runs_and_their_acks(server):
    held = Held()
    worker, stream = server.start(held, concurrency=2)
    stream.assign(assigned(0))
    held.started()
    stopping = server.in_background(worker.stop)
    assert stream.next("claim").claim.withdraw
    stream.assign(assigned(1))  # was already on its way
    assert list(stream.next("release").release.claims) == [claim(1)]

    held.let_go.set()
    result = stream.result()
    stream.settle()
    assert not any(frame.HasField("goodbye") for frame in stream.frames)
    stream.ack(result)
    stream.see_off()
    stopping.result(PATIENCE)
    assert (worker.summary, stream.credit) == (RunSummary(claimed=1, completed=1), 2)


def test_stop_aborts_and_releases_what_outlasts_the_grace(server):
    held = Held()
    worker, stream = server.start(held)
    stream.assign(assigned(0))
    run = held.started()
    stopping = server.in_background(worker.stop, grace=0.01)
    stream.see_off()
    stopping.result(PATIENCE)
    assert run.signal.reason is AbortReason.WORKER_STOPPING
    assert [one for frame in stream.frames for one in frame.release.claims] == [claim(0)]
    assert worker.summary == RunSummary(claimed=1, failed=1)


def test_stop_returns_despite_a_stuck_thread_and_a_silent_server(server, monkeypatch, caplog):
    monkeypatch.setattr(lifecycle, "GOODBYE_SECONDS", 0.05)
    never = threading.Event()
    worker, stream = server.start(lambda run: run.item.input and never.wait())
    stream.assign(assigned(0, True), assigned(1, False))
    stream.result()
    server.in_background(worker.stop, grace=0).result(PATIENCE)
    assert worker.summary == RunSummary(claimed=2, failed=2)
    assert "1 of its results undelivered" in caplog.text
    never.set()


def test_run_can_stop_its_own_worker_and_still_be_delivered(server):
    worker, stream = server.start(lambda run: worker.stop(grace=3600))
    stream.assign(assigned(0))
    stream.ack(stream.result())
    stream.see_off()
    worker.wait()
    assert worker.summary == RunSummary(claimed=1, completed=1)


def test_run_once_counts_errors_aborts_and_refusals_as_failed(server):
    def run(run):
        return run.signal.wait() if run.item.input is None else 1 / run.item.input

    once = server.in_background(server.worker(run, concurrency=5).run_once)
    stream = server.accept().welcome()
    assert stream.next("claim").claim == pb.Claim(credit=5, answer_now=True)
    stream.assign(assigned(0, 1), assigned(1, 0))
    stream.assign(assigned(2, 1), assigned(3), answered=True)
    stream.results(3)
    stream.abort(claim(3))
    stream.send(ack=pb.Ack(stored=[claim(0), claim(1)], refused=[pb.Refusal(claim=claim(2))]))
    assert once.result(PATIENCE) == RunSummary(claimed=4, completed=1, failed=3)
    assert stream.credit == 5


def test_run_once_reuses_its_stream_and_hangs_up_when_no_work_is_left(server, monkeypatch):
    monkeypatch.setattr(lifecycle, "STAY_SECONDS", 3600)
    worker = server.worker(echo)
    once = server.in_background(worker.run_once)
    stream = server.accept().welcome()
    stream.next("claim")
    stream.assign(assigned(0), answered=True)
    stream.ack(stream.result())
    assert once.result(PATIENCE).claimed == 1

    once = server.in_background(worker.run_once)
    assert stream.next("claim").claim == pb.Claim(credit=8, answer_now=True)
    stream.assign(answered=True)
    assert once.result(PATIENCE) == RunSummary()
    stream.see_off()


def test_run_once_counts_an_undelivered_result_as_failed_and_delivers_it_later(server):
    worker = server.worker(echo)
    once = server.in_background(worker.run_once)
    first = server.accept().welcome(lease=0.05)
    first.next("claim")
    first.assign(assigned(0), answered=True)
    result = first.result()
    first.end(UNAVAILABLE)
    assert once.result(PATIENCE) == RunSummary(claimed=1, failed=1)

    second = server.accept().welcome()
    assert second.result() == result
    second.ack(result)
    second.see_off()
    assert worker.summary == RunSummary(claimed=1, failed=1)


def test_run_once_asks_again_after_an_outage(server):
    once = server.in_background(server.worker(echo).run_once)
    first = server.accept().welcome()
    first.next("claim")
    first.end(UNAVAILABLE)
    second = server.accept().welcome()
    assert second.next("claim").claim.answer_now
    second.assign(answered=True)
    assert once.result(PATIENCE) == RunSummary()


def test_run_once_does_not_take_a_long_outage_for_the_end_of_the_work(server):
    once = server.in_background(server.worker(echo).run_once)
    stream = server.accept().welcome(lease=0.01)
    stream.next("claim")
    stream.end(UNAVAILABLE, "the database is away")
    with pytest.raises(errors.Unavailable, match="the database is away"):
        once.result(PATIENCE)


def test_run_once_is_refused_on_a_started_worker(server):
    worker, _ = server.start(echo)
    with pytest.raises(errors.WrongState, match="stop it first"):
        worker.run_once()


def test_closing_the_callers_loop_lowers_no_score_and_ends_the_worker(server):
    def script():
        stream = server.accept().welcome()
        stream.next("claim")
        stream.assign(assigned(0))
        return stream

    async def main():
        started = asyncio.Event()

        async def run(run):
            started.set()
            await asyncio.Event().wait()

        worker = server.worker(run, AsyncEvalWorker)
        await worker.start()
        await started.wait()
        return worker

    scripted = server.in_background(script)
    worker, stream = asyncio.run(main()), scripted.result(PATIENCE)
    assert stream.result().error.kind == ERROR_KIND_INFRASTRUCTURE
    stream.assign(assigned(1))
    with pytest.raises(errors.EvalplaneError, match="loop is closed"):
        asyncio.run(worker.wait())
