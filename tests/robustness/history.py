"""What the workers saw: a file for each, with a line for each frame.

A line is the monotonic clock in nanoseconds, the sender, and the frame in base64. It is written
with one unbuffered call before the frame is sent or acted on, so kill -9 hides nothing.
"""

import base64
import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from evalplane.v1.leases_pb2 import ServerFrame, WorkerFrame

PLANNED_FAILURE = "the agent failed as planned"


class Claim(NamedTuple):
    experiment: int
    number: int
    attempt: int

    @classmethod
    def of(cls, claim_id):
        return cls(claim_id.experiment_id, claim_id.run, claim_id.attempt)

    @property
    def run(self):
        return self.experiment, self.number


@dataclass(slots=True)
class Attempt:
    """One claim, as the worker that was assigned it saw it."""

    claim: Claim
    worker: str
    assigned_at: float
    sent_at: float = math.inf  # the first time
    ended_at: float = math.inf  # by an Ack, an Abort, a release or the worker's death
    output: str | None = None
    error: str | None = None
    stored: bool = False
    refused: bool = False
    aborted: bool = False


@dataclass
class History:
    attempts: list[Attempt] = field(default_factory=list)
    most_held: dict[str, int] = field(default_factory=dict)  # runs without a result, by worker


def record(path, frame):
    sender = b"worker" if isinstance(frame, WorkerFrame) else b"server"
    encoded = base64.b64encode(frame.SerializeToString())
    with path.open("ab", buffering=0) as file:
        file.write(b"%d %s %s\n" % (time.monotonic_ns(), sender, encoded))


def read(folder):
    history = History()
    for path in sorted(folder.glob("*.frames")):
        _replay(history, path.stem, _frames(path))
    return history


def _frames(path):
    with path.open("rb") as file:
        for line in file:
            if line.endswith(b"\n"):  # else it was killed in mid-write, and sent nothing
                at, sender, encoded = line.split(b" ")
                kind = WorkerFrame if sender == b"worker" else ServerFrame
                yield int(at) / 1e9, kind.FromString(base64.b64decode(encoded))


def _replay(history, worker, frames):
    attempts, held, most_held = {}, set(), 0

    def let_go(claim_id):
        claim = Claim.of(claim_id)
        held.discard(claim)
        return attempts[claim]

    def end(claim_id, at):
        attempt = let_go(claim_id)
        attempt.ended_at = min(attempt.ended_at, at)
        return attempt

    for at, frame in frames:
        if isinstance(frame, WorkerFrame):
            for result in frame.complete.results:
                attempt = let_go(result.claim)
                attempt.sent_at = min(attempt.sent_at, at)
                attempt.output = result.output_json or None
                attempt.error = result.error.message if result.HasField("error") else None
            for claim_id in frame.release.claims:
                end(claim_id, at)
            continue
        for claim_id in frame.ack.stored:
            end(claim_id, at).stored = True
        for refusal in frame.ack.refused:
            end(refusal.claim, at).refused = True
        for run in frame.assign.runs:
            claim = Claim.of(run.claim)
            attempts[claim] = Attempt(claim, worker, at)
            history.attempts.append(attempts[claim])
            held.add(claim)
        most_held = max(most_held, len(held))
        for abort in frame.aborts:
            end(abort.claim, at).aborted = True
    for attempt in attempts.values():
        attempt.ended_at = min(attempt.ended_at, at)
    history.most_held[worker] = most_held
