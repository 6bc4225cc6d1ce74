"""What a worker has said so far, and the rules that hold in every scenario. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from evalplane import limits
from evalplane.conformance.contract import SLOTS, SUBJECT
from evalplane.v1 import leases_pb2 as pb


class Mistake(Exception):
    """What the worker got wrong, in a sentence."""


def require(condition: object, mistake: str) -> None:
    if not condition:
        raise Mistake(mistake)


class Claim(NamedTuple):
    experiment_id: int
    run: int
    attempt: int

    @classmethod
    def of(cls, claim: pb.ClaimId) -> "Claim":
        return cls(claim.experiment_id, claim.run, claim.attempt)

    @property
    def id(self) -> pb.ClaimId:
        return pb.ClaimId(experiment_id=self.experiment_id, run=self.run, attempt=self.attempt)

    def __str__(self) -> str:
        return f"run {self.run} (attempt {self.attempt})"


def in_words(claims: Iterable[Claim]) -> str:
    return " and ".join(map(str, sorted(claims))) or "nothing"


@dataclass
class Stream:
    hello: pb.Hello
    is_welcomed: bool = False
    is_over: bool = False
    said_goodbye: bool = False
    frames: int = 0
    credit: int = 0
    versions: set[str] = field(default_factory=set)
    heartbeats: list[set[Claim]] = field(default_factory=list)
    results: dict[Claim, pb.RunResult] = field(default_factory=dict)
    released: set[Claim] = field(default_factory=set)


class Record:
    def __init__(self, api_key: str) -> None:
        self.streams: list[Stream] = []
        self.assigned: set[Claim] = set()
        self.endless: set[Claim] = set()  # runs that only an Abort can end
        self.aborted: set[Claim] = set()
        self._api_key = api_key

    def open(self, frame: pb.WorkerFrame, authorization: object) -> Stream:
        require(
            authorization == f"Bearer {self._api_key}",
            "the call lacks `authorization: Bearer KEY`, with the key in EVALPLANE_API_KEY",
        )
        parts = [part.name for part, _ in frame.ListFields()]
        require(parts == ["hello"], f"a stream's first frame must be Hello, alone; it had {parts}")
        hello = frame.hello
        require(
            0 < len(hello.worker_id) <= limits.NAME_CHARACTERS and hello.worker_id.isprintable(),
            f"Hello's worker_id must be 1 to {limits.NAME_CHARACTERS} printable characters",
        )
        require(SUBJECT in hello.subjects, f"Hello does not name the subject {SUBJECT}")
        first = self.streams[0].hello if self.streams else hello
        require(
            (hello.worker_id, hello.process) == (first.worker_id, first.process),
            "Hello's worker_id or process changed on reconnecting, which loses the worker's claims",
        )
        self.streams.append(Stream(hello))
        return self.streams[-1]

    def add(self, stream: Stream, frame: pb.WorkerFrame) -> None:
        require(stream.is_welcomed, "the worker sent a second frame before Welcome")
        require(not frame.HasField("hello"), "the worker sent Hello twice on one stream")
        stream.frames += 1
        for result in frame.complete.results:
            claim = Claim.of(result.claim)
            require(claim in self.assigned, f"a result names a claim never assigned: {claim!r}")
            require(claim not in self.aborted, f"the worker sent a result for {claim} after Abort")
            stream.results[claim] = result
        stream.released.update(map(Claim.of, frame.release.claims))
        if frame.HasField("claim"):
            self._add_credit(stream, frame.claim)
        if frame.HasField("heartbeat"):
            stream.heartbeats.append(set(map(Claim.of, frame.heartbeat.claims)))
        stream.said_goodbye |= frame.HasField("goodbye")

    def _add_credit(self, stream: Stream, claim: pb.Claim) -> None:
        require(claim.credit >= 0, f"the worker sent a credit of {claim.credit}")
        require(not claim.answer_now, "a worker under test must wait for work, without answer_now")
        stream.credit = claim.credit + (0 if claim.withdraw else stream.credit)
        running = self.endless - self.aborted - stream.released
        require(
            stream.credit + len(running) <= SLOTS,
            f"the worker's credit totals {stream.credit}, "
            f"with {SLOTS} slots and {in_words(running)} still to finish",
        )
