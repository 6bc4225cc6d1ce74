"""Each scenario starts with a fresh worker, and its docstring is what that worker must do."""

import json
from collections.abc import Callable

import grpc

from evalplane import limits
from evalplane.conformance.contract import SLOTS
from evalplane.conformance.record import Claim, Mistake, in_words, require
from evalplane.conformance.stage import FOREVER, HEARTBEAT_MILLISECONDS, Stage
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT, ERROR_KIND_UNSPECIFIED

Scenario = Callable[[Stage], None]

SCENARIOS: dict[str, Scenario] = {}

_AGENTS_KINDS = (ERROR_KIND_AGENT, ERROR_KIND_UNSPECIFIED)


def scenario(play: Scenario) -> Scenario:
    SCENARIOS[play.__name__.replace("_", "-")] = play
    return play


@scenario
def hello(stage: Stage) -> None:
    """Sends Hello alone, with its key, and waits for Welcome."""
    listed = stage.await_hello()
    require(not listed, f"a new worker's Hello lists {in_words(listed)}")
    stage.listen(1)
    stage.welcome()


@scenario
def result(stage: Stage) -> None:
    """Runs each item on its version, and handles every part of a frame."""
    stage.connect()
    text = 'naïve 😀 "\u2028\0'
    first, second = stage.assign(text=text), stage.assign(text="b", version=2)
    _check_output(stage, first, text)
    _check_output(stage, second, "b", version=2)
    stage.send(_stored(first))
    _check_output(stage, stage.assign(text="c", beside=_stored(second)), "c")


@scenario
def error(stage: Stage) -> None:
    """Reports a run that throws, and goes on."""
    stage.connect()
    claim = stage.assign(fail="on purpose")
    reported = stage.await_result(claim, "send a result for a run that throws").error
    require(
        "on purpose" in reported.message and reported.kind in _AGENTS_KINDS,
        "a run that throws must end in an agent's error, with what was thrown in its message",
    )
    stage.send(_stored(claim))
    _finish_a_run(stage)


@scenario
def credit(stage: Stage) -> None:
    """Gives one credit for each free slot, and no more."""
    stage.connect()
    for _ in range(3 * SLOTS):
        _finish_a_run(stage)
    busy = [stage.assign(wait=FOREVER) for _ in range(SLOTS)]
    stage.await_listed("while its slots are full", *busy)
    stage.await_heartbeats(2)


@scenario
def heartbeat(stage: Stage) -> None:
    """Heartbeats at Welcome's interval, idle or not, listing every claim until its Ack."""
    stage.connect()
    interval = f"Welcome's interval of {HEARTBEAT_MILLISECONDS} ms"
    stage.await_heartbeats(8, f"send 8 heartbeats while idle, at {interval}")
    running, finished = _hold_a_run_and_a_result(stage)
    stage.send(_stored(finished))
    stage.await_listed("once the other is acknowledged", running)


@scenario
def abort(stage: Stage) -> None:
    """Stops an aborted run, sends no result for it and frees its slot."""
    stage.connect()
    running, finished = _hold_a_run_and_a_result(stage)
    stage.record.aborted.add(running)
    stage.send(_aborts(pb.ABORT_REASON_CANCELLED, running, finished))
    stage.await_listed("since Abort ends a run but leaves a result to its Ack", finished)
    stage.send(_stored(finished))
    stage.expect("free the slot of an aborted run", lambda: stage.stream.credit == SLOTS)
    stage.await_heartbeats(2)


@scenario
def timeout(stage: Stage) -> None:
    """Ends a run that is past its timeout with a final agent error."""
    stage.connect()
    claim, stream = stage.assign(wait=FOREVER, timeout=0.3), stage.stream
    # A worker too busy to start the run in time may give it back.
    stage.expect("time a run out", lambda: claim in stream.results or claim in stream.released)
    if ended := stream.results.get(claim):
        require(
            ended.error.final and ended.error.kind in _AGENTS_KINDS,
            "a run that times out must end in an agent's error that is final",
        )


@scenario
def reconnect(stage: Stage) -> None:
    """Keeps its runs through an outage, lists them in Hello and sends its results again."""
    stage.connect()
    running, finished = _hold_a_run_and_a_result(stage)
    stage.end_stream()
    stage.await_hello()
    stage.end_stream()
    _come_back(stage, running, finished)


@scenario
def drain(stage: Stage) -> None:
    """Takes Drain as a call to reconnect, with all that it holds."""
    stage.connect()
    running, finished = _hold_a_run_and_a_result(stage)
    stage.send(pb.ServerFrame(drain=pb.Drain()))
    stage.end_stream(grpc.StatusCode.OK)
    _come_back(stage, running, finished)


@scenario
def lost_lease(stage: Stage) -> None:
    """Gives up a claim that it lost while away, and tells it from the run's next attempt."""
    stage.connect()
    lost = stage.assign(wait=FOREVER)
    stage.await_listed("which is running", lost)
    stage.end_stream()
    stage.connect()
    stage.record.aborted.add(lost)
    again = stage.assign(wait=FOREVER, after=lost, beside=_aborts(pb.ABORT_REASON_REASSIGNED, lost))
    stage.await_listed("since only the earlier attempt was aborted", again)
    _finish_a_run(stage)


@scenario
def refused_result(stage: Stage) -> None:
    """Forgets a refused result, and goes on."""
    stage.connect()
    for reason in (pb.REFUSAL_REASON_CLAIM_ENDED, pb.REFUSAL_REASON_MALFORMED):
        claim = stage.assign()
        stage.await_result(claim)
        refusal = pb.Refusal(claim=claim.id, reason=reason, message="the scenario refuses it")
        stage.send(pb.ServerFrame(ack=pb.Ack(refused=[refusal])))
        stage.await_listed("once its result is refused")
    stage.end_stream()
    stage.connect()
    _finish_a_run(stage)
    require(len(stage.stream.results) == 1, "the worker sent a refused result again")


@scenario
def large_payload(stage: Stage) -> None:
    """Takes an item, and sends an output, of nearly 16 MiB."""
    stage.connect()
    text = "x" * (limits.PAYLOAD_BYTES - 1024)
    claim = stage.assign(text=text)
    stage.await_result(claim, "finish a run of 16 MiB, with a receive limit of 64 MiB")
    _check_output(stage, claim, text)


@scenario
def oversized_output(stage: Stage) -> None:
    """Fails the one run whose output is too large for a frame, and keeps its stream."""
    stage.connect()
    claim = stage.assign(text="x" * 1024, repeat=limits.FRAME_BYTES // 1024)
    ended = stage.await_result(claim, "send an error in place of an output of 64 MiB")
    require(ended.HasField("error"), "an output that is too large must become the run's error")
    stage.send(_stored(claim))
    _finish_a_run(stage)


@scenario
def revoked_key(stage: Stage) -> None:
    """Does not reconnect after a final status."""
    stage.connect()
    stage.end_stream(grpc.StatusCode.UNAUTHENTICATED)
    stage.await_exit("after UNAUTHENTICATED")


@scenario
def goodbye(stage: Stage) -> None:
    """On SIGTERM, waits for its Acks, says Goodbye and exits."""
    stage.connect()
    claim = stage.assign()
    stage.await_result(claim)
    stage.await_heartbeats(1)
    stage.terminate()
    stage.await_heartbeats(5, "stay until its result was acknowledged")
    stage.send(_stored(claim))
    stage.expect("say Goodbye after SIGTERM", lambda: stage.stream.said_goodbye)
    stage.end_stream(grpc.StatusCode.OK)
    stage.await_exit("after Goodbye")


def _hold_a_run_and_a_result(stage: Stage) -> tuple[Claim, Claim]:
    running, finished = stage.assign(wait=FOREVER), stage.assign(text="kept")
    stage.await_result(finished)
    stage.await_listed("of which one is running and one awaits its Ack", running, finished)
    return running, finished


def _come_back(stage: Stage, running: Claim, finished: Claim) -> None:
    listed, held = stage.await_hello(), {running, finished}
    require(listed == held, f"the new Hello lists {in_words(listed)}, not {in_words(held)}")
    stage.welcome()
    stage.await_result(finished, "send its unacknowledged result again")
    _check_output(stage, finished, "kept")
    stage.send(_stored(finished))
    stage.await_listed("which is still running", running)
    _finish_a_run(stage)


def _finish_a_run(stage: Stage) -> None:
    claim = stage.assign(text="ab", repeat=2)
    _check_output(stage, claim, "abab")
    stage.send(_stored(claim))


def _check_output(stage: Stage, claim: Claim, text: str, version: int = 1) -> None:
    ended = stage.await_result(claim)
    require(not ended.HasField("error"), f"{claim} failed: {ended.error.message[:200]}")
    wanted = {"text": text, "version": {"number": version}}
    try:
        output = json.loads(ended.output_json)
    except ValueError:
        raise Mistake(f"the output of {claim} is not JSON: {ended.output_json[:80]!r}") from None
    if output != wanted:
        shown = json.dumps(wanted)[:80]
        raise Mistake(f"the output of {claim} is {ended.output_json[:80]}, not {shown}")


def _stored(claim: Claim) -> pb.ServerFrame:
    return pb.ServerFrame(ack=pb.Ack(stored=[claim.id]))


def _aborts(reason: "pb.AbortReason.ValueType", *claims: Claim) -> pb.ServerFrame:
    return pb.ServerFrame(aborts=[pb.Abort(claim=claim.id, reason=reason) for claim in claims])
