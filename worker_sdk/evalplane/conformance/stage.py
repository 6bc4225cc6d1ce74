"""The moves that a scenario can make, and what it can wait for."""

import json
import queue
import signal
import time
from collections.abc import Callable
from typing import Any

import grpc

from evalplane.conformance.contract import SUBJECT
from evalplane.conformance.process import WorkerProcess
from evalplane.conformance.record import Claim, Mistake, Record, Stream, in_words, require
from evalplane.conformance.server import Call, Heard
from evalplane.lease_limits import LEASE_LIMITS
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_DEV, Item

START_SECONDS = 60
HEARTBEAT_MILLISECONDS = 100
FOREVER = 24 * 60 * 60

_EXPERIMENT = 7
_PROCESS_POLL_SECONDS = 0.05


class Stage:
    """Frames are heard only during a wait. Nothing but `patience` judges the worker's speed."""

    def __init__(
        self,
        worker: WorkerProcess,
        heard: queue.SimpleQueue[Heard],
        record: Record,
        patience: float,
    ) -> None:
        self.record = record
        self._worker = worker
        self._heard = heard
        self._patience = patience
        self._streams: dict[Call, Stream] = {}
        self._call: Call | None = None
        self._taken = 0
        self._may_exit = False

    @property
    def stream(self) -> Stream:
        return self.record.streams[self._taken - 1]

    def await_hello(self) -> set[Claim]:
        """Turn to the worker's next stream, and return the claims that it lists."""
        self._call = None
        what, seconds = "reconnect", self._patience
        if not self._taken:
            what, seconds = "connect and send Hello", max(START_SECONDS, seconds)
        self.expect(what, lambda: len(self._streams) > self._taken, seconds)
        self._call = list(self._streams)[self._taken]
        self._taken += 1
        return set(map(Claim.of, self.stream.hello.claims))

    def welcome(self) -> None:
        welcome = pb.Welcome(limits=LEASE_LIMITS)
        welcome.lease.FromSeconds(FOREVER)
        welcome.heartbeat_interval.FromMilliseconds(HEARTBEAT_MILLISECONDS)
        while True:
            self.stream.is_welcomed = True
            self.send(pb.ServerFrame(welcome=welcome))
            self.expect("answer Welcome", lambda: self.stream.frames or self.stream.is_over)
            # On a busy machine a worker may give up on a Welcome that is late.
            if self.stream.frames:
                return
            require(self._taken < 5, "the worker keeps ending its stream at Welcome")
            self.await_hello()

    def connect(self) -> None:
        self.await_hello()
        self.welcome()

    def send(self, frame: pb.ServerFrame) -> None:
        assert self._call
        self._call.outbox.put(frame)

    def end_stream(self, status: grpc.StatusCode = grpc.StatusCode.UNAVAILABLE) -> None:
        assert self._call
        self._call.outbox.put(status)
        self._call = None

    def assign(
        self,
        *,
        version: int = 1,
        timeout: float = 2 * FOREVER,
        after: Claim | None = None,
        beside: pb.ServerFrame | None = None,
        **order: Any,
    ) -> Claim:
        """Spend a credit on a run with this `order`, or on the attempt `after` another."""
        stream, record = self.stream, self.record
        self.expect("send credit for a free slot", lambda: stream.credit)
        claim = Claim(_EXPERIMENT, len(record.assigned), 1)
        if after:
            claim = after._replace(attempt=after.attempt + 1)
        order = {"wait": 0, "fail": "", "text": "", "repeat": 1} | order
        record.assigned.add(claim)
        if order["wait"] == FOREVER < timeout:
            record.endless.add(claim)

        frame, version_id = beside or pb.ServerFrame(), f"{SUBJECT}@{version}"
        if version_id not in stream.versions:
            stream.versions.add(version_id)
            content = json.dumps({"number": version})
            frame.assign.versions.add(
                id=version_id, subject=SUBJECT, number=version, content_json=content
            )
        frame.assign.runs.add(
            claim=claim.id,
            version_id=version_id,
            item=Item(number=claim.run + 1, input_json=json.dumps(order), split=SPLIT_DEV),
            timeout_seconds=timeout,
            trace_id=len(record.assigned).to_bytes(16),
        )
        stream.credit -= 1
        self.send(frame)
        return claim

    def terminate(self) -> None:
        self._may_exit = True  # A launcher may end before its worker does.
        self._worker.send_signal(signal.SIGTERM)

    def await_result(self, claim: Claim, what: str = "send a run's result") -> pb.RunResult:
        self.expect(what, lambda: claim in self.stream.results)
        return self.stream.results[claim]

    def await_heartbeats(self, count: int, what: str = "go on sending heartbeats") -> set[Claim]:
        """Return the claims that the last of them lists."""
        beats = self.stream.heartbeats
        wanted = len(beats) + count
        self.expect(what, lambda: len(beats) >= wanted)
        return beats[-1]

    def await_listed(self, why: str, *claims: Claim) -> None:
        beats = self.stream.heartbeats
        earlier = len(beats)
        what = f"send a Heartbeat that lists exactly {in_words(claims)}, {why}"
        self.expect(what, lambda: set(claims) in beats[earlier:])

    def await_exit(self, why: str) -> None:
        def has_exited() -> bool:
            require(len(self._streams) == self._taken, f"the worker reconnected {why}")
            return self._worker.exit_code is not None

        self.expect(f"exit {why}", has_exited)

    def listen(self, seconds: float) -> None:
        """Give the worker time to break a rule."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._hear()

    def expect(self, what: str, happened: Callable[[], object], seconds: float = 0) -> None:
        seconds = seconds or self._patience
        deadline = time.monotonic() + seconds
        while not happened():
            if self._call:
                require(not self.stream.said_goodbye, f"the worker said Goodbye; it was to {what}")
                require(not self.stream.is_over, f"the worker's stream ended; it was to {what}")
            require(time.monotonic() < deadline, f"in {seconds:g} s the worker did not {what}")
            code = None if self._may_exit else self._worker.exit_code
            if not self._hear() and code is not None and not happened():
                raise Mistake(f"the worker exited with code {code}; it was to {what}")

    def _hear(self) -> bool:
        try:
            call, frame = self._heard.get(timeout=_PROCESS_POLL_SECONDS)
        except queue.Empty:
            return False
        stream = self._streams.get(call)
        if stream and frame is None:
            stream.is_over = True
        elif stream and frame is not None:
            self.record.add(stream, frame)
        elif frame is not None:
            self._streams[call] = self.record.open(frame, call.authorization)
        return True
