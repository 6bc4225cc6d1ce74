"""One worker's stream, as this server sees it: its credit, its claims, and its frames."""

import asyncio
import time
from collections.abc import Iterable
from typing import TypeVar

from evalplane import batching, limits
from evalplane.errors import EvalplaneError, InvalidInput, Unavailable
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.runs_pb2 import ERROR_KIND_RATE_LIMITED
from evalplane_server.background import log
from evalplane_server.leases import submissions
from evalplane_server.leases.assigning import Delivery
from evalplane_server.leases.pace import Pace
from evalplane_server.leases.submissions import ClaimKey, Submission, claim_id, key_of
from evalplane_server.leases.terms import MOST_CLAIMS, Aborts, Admission

Assigned = TypeVar("Assigned", pb.AssignedRun, pb.AssignedVersion)

_MOST_UNSENT_FRAMES = 256
_MOST_UNSTORED_BYTES = 32 * limits.MIB


class Stream:
    def __init__(self, admission: Admission, lease: float, claims: Iterable[pb.ClaimId]) -> None:
        self.holder = admission.holder
        self.queues = admission.queues
        self.lease = lease
        self.renewed_at = time.monotonic()
        self.pace = Pace()
        self.credit = 0
        self.awaits_answer = False
        self.unfinished: set[ClaimKey] = set(map(key_of, claims))
        self.doubts: dict[ClaimKey, float] = {}  # since when each looks overdue or dropped
        self.versions_sent: set[str] = set()
        self.is_open = True
        self.results: list[Submission] = []
        self.releases: list[ClaimKey] = []
        self._unstored_bytes = self._unsent_acks = 0
        self._outbox: asyncio.Queue[pb.ServerFrame | EvalplaneError | None] = asyncio.Queue()
        self._moved = asyncio.Event()

    def receive(self, frame: pb.WorkerFrame) -> None:
        if (
            max(len(frame.complete.results), len(frame.release.claims), len(frame.heartbeat.claims))
            > MOST_CLAIMS
        ):
            raise InvalidInput(f"a part of a frame may name at most {MOST_CLAIMS:,} claims")
        if frame.HasField("complete"):
            self._receive_results(frame.complete)
        for key in map(key_of, frame.release.claims):
            self.unfinished.discard(key)
            self.releases.append(key)
        if frame.HasField("claim"):
            claim = frame.claim
            if claim.credit < 0:
                raise InvalidInput(f"the credit is {claim.credit}; it must be 0 or more")
            kept = 0 if claim.withdraw else self.credit
            self.credit = min(kept + claim.credit, limits.CREDIT)
            self.awaits_answer |= claim.answer_now

    def _receive_results(self, complete: pb.Complete) -> None:
        in_flight, completed = len(self.unfinished), 0
        self._unstored_bytes += complete.ByteSize() + 200 * len(complete.results)
        for submission in map(submissions.accept, complete.results):
            self.unfinished.discard(submission.claim)
            self.results.append(submission)
            if submission.error is None:
                completed += 1
            elif submission.error.kind == ERROR_KIND_RATE_LIMITED:
                self.pace.rate_limited(submission.error, in_flight, time.monotonic())
        if completed:
            self.pace.completed(completed)

    def take_mail(self) -> tuple[list[Submission], list[ClaimKey]]:
        mail = self.results, self.releases
        self.results, self.releases, self._unstored_bytes = [], [], 0
        self._moved.set()
        return mail

    def appetite(self, now: float) -> int:
        """How many runs the stream may be given. None if it is silent, or its lost runs return."""
        if now < self.pace.paused_until or now - self.renewed_at >= self.lease:
            return 0
        room = min(self.pace.window, limits.CREDIT) - len(self.unfinished)
        return max(0, min(self.credit, int(room)))

    def deliver(self, delivery: Delivery, versions: list[pb.AssignedVersion]) -> None:
        self.unfinished.update(delivery.claims)
        self.versions_sent.update(version.id for version in versions)
        self.credit = max(0, self.credit - len(delivery.claims))
        frames = [delivery.frame]
        if versions or delivery.frame.ByteSize() > limits.BATCH_BYTES:
            frames = [
                pb.ServerFrame(ack=delivery.frame.ack if delivery.frame.HasField("ack") else None),
                *(pb.ServerFrame(assign=pb.Assign(versions=batch)) for batch in _batches(versions)),
                *(
                    pb.ServerFrame(assign=pb.Assign(runs=batch))
                    for batch in _batches(delivery.frame.assign.runs)
                ),
            ]
        if delivery.claims and self.awaits_answer:
            frames[-1].assign.answered = True
            self.credit, self.awaits_answer = 0, False
        for frame in frames:
            if frame.HasField("ack") or frame.HasField("assign"):
                self.send(frame)

    def answer_with_nothing(self) -> None:
        self.credit, self.awaits_answer = 0, False
        self.send(pb.ServerFrame(assign=pb.Assign(answered=True)))

    def abort(self, aborts: Aborts) -> None:
        running = sorted(self.unfinished & aborts.keys())
        if running:
            self.unfinished.difference_update(running)
            frames = [pb.Abort(claim=claim_id(key), reason=aborts[key]) for key in running]
            self.send(pb.ServerFrame(aborts=frames))

    def send(self, frame: pb.ServerFrame) -> None:
        if self.is_open:
            self._unsent_acks += len(frame.ack.stored) + len(frame.ack.refused)
            self._outbox.put_nowait(frame)

    def end(self, error: EvalplaneError | None = None) -> None:
        """End the stream after the frames already sent."""
        if self.is_open:
            self._outbox.put_nowait(error)
        self.is_open, self.credit, self.awaits_answer = False, 0, False

    def fail(self, failure: BaseException) -> None:
        if isinstance(failure, EvalplaneError):
            self.end(type(failure)(*failure.args))
        else:
            log.error("a worker's stream failed", exc_info=failure)
            self.end(Unavailable("the stream failed in the server, whose log says why"))

    async def next_frame(self) -> pb.ServerFrame | None:
        frame = await self._outbox.get()
        self._moved.set()
        if isinstance(frame, EvalplaneError):
            raise frame
        if frame:
            self._unsent_acks -= len(frame.ack.stored) + len(frame.ack.refused)
        return frame

    async def room_for_more(self) -> None:
        """Stop reading from a worker that outruns the database, or does not read."""
        while (
            self._unstored_bytes > _MOST_UNSTORED_BYTES
            or len(self.releases) + len(self.results) > limits.CREDIT
            or self._outbox.qsize() > _MOST_UNSENT_FRAMES
            or self._unsent_acks > MOST_CLAIMS
        ):
            self._moved.clear()
            await self._moved.wait()


def _batches(messages: Iterable[Assigned]) -> Iterable[list[Assigned]]:
    return batching.by_bytes(messages, lambda message: message.ByteSize())
