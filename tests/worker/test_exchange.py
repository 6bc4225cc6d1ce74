"""Credit, batches, aborts and timeouts, frame by frame."""

import asyncio
import logging
import queue
import threading

import pytest

from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT, ERROR_KIND_GRADER
from evalplane.worker import AbortReason, RunSummary
from tests.worker.scripted_server import PATIENCE, assigned, claim


async def echo(run):
    return run.item.input


@pytest.fixture
def log_lines():
    lines, handler = queue.SimpleQueue(), logging.Handler()
    handler.emit = lambda record: lines.put(record.getMessage())
    logging.getLogger("evalplane").addHandler(handler)
    yield lines
    logging.getLogger("evalplane").removeHandler(handler)


def test_hello_names_the_worker_and_credit_equals_concurrency(server):
    _, stream = server.start(echo, concurrency=5, pool="laptop", worker_id="w1")
    assert ("authorization", "Bearer the-key") in stream.metadata
    assert stream.hello.process
    stream.hello.ClearField("process")
    assert stream.hello == pb.Hello(
        worker_id="w1", subjects=["harness:desk"], pool="laptop", code_revision="abc"
    )
    assert stream.credit == 5


@pytest.mark.parametrize(("batch_bytes", "most"), [(10**6, 4), (2_500, 2)])
def test_results_travel_with_their_credit_in_bounded_batches(server, batch_bytes, most):
    _, stream = server.start(echo, concurrency=8, welcome={"batch_bytes": batch_bytes})
    stream.assign(*(assigned(number, "x" * 1_000) for number in range(8)))
    stream.results(8)
    for frame in stream.frames[1:]:
        assert frame.claim.credit == len(frame.complete.results) <= most


def test_run_past_the_concurrency_is_given_back(server, gate):
    worker, stream = server.start(lambda run: gate.wait(), concurrency=2)
    stream.assign(*map(assigned, range(3)))
    assert list(stream.next("release").release.claims) == [claim(2)]
    assert worker.summary.claimed == 2


def test_credit_stops_while_acks_are_missing(server):
    _, stream = server.start(echo, concurrency=1)
    stream.assign(assigned(0))
    first = stream.result()
    stream.assign(assigned(1))
    stream.result()
    assert stream.credit == 2
    stream.ack(first)
    assert stream.next("claim").claim.credit == 1


def test_heartbeats_go_on_while_a_run_blocks_its_loop(server, gate):
    blocking = threading.Event()

    async def block(run):
        if run.item.input:
            blocking.set()
            gate.wait()

    _, stream = server.start(block, welcome={"heartbeat": 0.01})
    stream.assign(assigned(0, False))
    stream.result()
    stream.assign(assigned(1, True))
    assert blocking.wait(PATIENCE)
    while list(stream.next("heartbeat").heartbeat.claims) != [claim(1), claim(0)]:
        pass


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (pb.ABORT_REASON_REASSIGNED, AbortReason.REASSIGNED),
        (pb.ABORT_REASON_CANCELLED, AbortReason.CANCELLED),
        (pb.ABORT_REASON_TIMED_OUT, AbortReason.TIMED_OUT),
        (pb.ABORT_REASON_NO_LONGER_NEEDED, AbortReason.NO_LONGER_NEEDED),
    ],
)
def test_aborted_run_learns_why_and_is_not_completed(server, sent, reason):
    seen = queue.SimpleQueue()

    def run(run):
        seen.put("started")
        run.signal.wait()
        seen.put(run.signal.reason)
        return "too late"

    worker, stream = server.start(run, concurrency=1)
    stream.assign(assigned(0))
    seen.get(timeout=PATIENCE)
    stream.abort(claim(0), sent)
    assert seen.get(timeout=PATIENCE) is reason
    assert not stream.next("claim").HasField("complete")
    assert worker.summary == RunSummary(claimed=1, failed=1)


def test_abort_cancels_an_async_functions_task(server):
    seen = queue.SimpleQueue()

    async def run(run):
        try:
            seen.put("started")
            await asyncio.Event().wait()
        finally:
            seen.put(run.signal.reason)

    _, stream = server.start(run, concurrency=1)
    stream.assign(assigned(0))
    seen.get(timeout=PATIENCE)
    stream.abort(claim(0))
    assert seen.get(timeout=PATIENCE) is AbortReason.REASSIGNED
    assert not stream.next("claim").HasField("complete")


def test_abort_of_a_finished_run_leaves_the_ack_to_decide(server):
    worker, stream = server.start(echo, concurrency=1)
    stream.assign(assigned(0))
    result = stream.result()
    stream.abort(claim(0))
    stream.ack(result)
    stream.assign(assigned(1))
    stream.result()
    assert worker.summary == RunSummary(claimed=2, completed=1)


def test_thread_that_ignores_its_abort_keeps_its_slot_and_is_reported(server, gate, log_lines):
    started = threading.Event()
    _, stream = server.start(lambda run: (started.set(), gate.wait()), concurrency=1)
    stream.assign(assigned(0))
    assert started.wait(PATIENCE)
    stream.abort(claim(0))
    assert "ignores its abort" in log_lines.get(timeout=PATIENCE)
    stream.settle()
    assert stream.credit == 1
    gate.set()
    assert not stream.next("claim").HasField("complete")


def test_run_assigned_again_is_not_confused_with_its_lingering_attempt(server):
    started, gates = threading.Semaphore(0), {1: threading.Event(), 2: threading.Event()}

    def run(run):
        started.release()
        gates[run.attempt].wait(PATIENCE)
        return [run.attempt, run.signal.aborted]

    _, stream = server.start(run, concurrency=2)
    stream.assign(assigned(0))
    assert started.acquire(timeout=PATIENCE)
    stream.send(assign=pb.Assign(runs=[assigned(0, attempt=2)]), aborts=[pb.Abort(claim=claim(0))])
    assert started.acquire(timeout=PATIENCE)
    gates[1].set()
    stream.next("claim")
    gates[2].set()
    result = stream.result()
    assert (result.claim, result.output_json) == (claim(0, 2), "[2,false]")


def test_timeout_is_a_final_agent_error_even_behind_a_longer_one(server, gate):
    runs = {}

    def run(run):
        runs[run.item.input] = run
        gate.wait()

    _, stream = server.start(run)
    stream.assign(assigned(0, "patient"))
    stream.assign(assigned(1, "hasty", timeout=0.5))
    result = stream.result()
    assert (result.claim, result.error.kind, result.error.final) == (
        claim(1),
        ERROR_KIND_AGENT,
        True,
    )
    assert result.error.message == "TimeoutError: the run timed out after 0.5 s"
    assert (runs["hasty"].signal.reason, runs["patient"].signal.reason) == ("timed out", None)


def test_timeout_in_the_grader_is_a_grader_error_that_keeps_the_output(server, gate):
    result = server.result_of(echo, assigned(0, "paid", timeout=1), grade=lambda *_: gate.wait())
    assert (result.error.kind, result.error.final) == (ERROR_KIND_GRADER, True)
    assert result.output_json == '"paid"'


def test_run_that_a_blocked_loop_never_started_is_released_not_failed(server, gate):
    async def block(run):
        gate.wait()

    _, stream = server.start(block, welcome={"heartbeat": 0.05})
    stream.assign(assigned(0), assigned(1, timeout=0.05))
    frame = stream.next("release")
    assert (list(frame.release.claims), frame.HasField("complete")) == ([claim(1)], False)


def test_errors_are_logged_once_and_never_for_a_holdout_item(server, log_lines):
    def fail(run):
        if run.item.input != "refused secret":
            raise ValueError(run.item.input)

    _, stream = server.start(fail)
    stream.assign(assigned(0, "secret", split=SPLIT_HOLDOUT))
    stream.ack(stream.result())
    stream.assign(assigned(1, "refused secret", split=SPLIT_HOLDOUT))
    refusal = pb.Refusal(
        claim=stream.result().claim, reason=pb.REFUSAL_REASON_MALFORMED, message="secret"
    )
    stream.send(ack=pb.Ack(refused=[refusal]))
    for number in (2, 3, 4):
        stream.assign(assigned(number, "public"))
        stream.ack(stream.result())
    assert log_lines.get(timeout=PATIENCE) == "run 2 of experiment 7 failed: ValueError: public"
    assert log_lines.empty()
