"""The worker's side of the lease protocol: what to say next, and what each reply means."""

import enum
import math
import threading
import time

from evalplane.v1 import leases_pb2
from evalplane.v1.leases_pb2 import Assign, AssignedVersion, ServerFrame, WorkerFrame
from evalplane.worker import strays
from evalplane.worker.abort import AbortReason
from evalplane.worker.job import Job, UserFunction
from evalplane.worker.ledger import Ledger
from evalplane.worker.runner import Runner
from evalplane.worker.stalls import TICK_SECONDS, Stalls
from evalplane.worker.stream import Stream

_ABORT_REASONS = {
    leases_pb2.ABORT_REASON_REASSIGNED: AbortReason.REASSIGNED,
    leases_pb2.ABORT_REASON_CANCELLED: AbortReason.CANCELLED,
    leases_pb2.ABORT_REASON_TIMED_OUT: AbortReason.TIMED_OUT,
}


class Demand(enum.Enum):
    NONE = enum.auto()
    ONCE = enum.auto()  # until one answer_now is answered
    STEADY = enum.auto()


class Exchange:
    """`changed` guards all of it. The stream's callbacks take it themselves, once per frame."""

    def __init__(
        self, run: UserFunction | None, grade: UserFunction | None, concurrency: int
    ) -> None:
        self.changed = threading.Condition()
        self.runner = Runner(self._finished)
        self.ledger = Ledger(concurrency, self.runner.abort)
        strays.watch(self.ledger)
        self.stream: Stream | None = None
        self.demand = Demand.NONE
        self.stay_until = 0.0  # keeps an idle stream open
        self._run = run
        self._grade = grade
        self._keeping_time = False

    @property
    def needs_stream(self) -> bool:
        return self.demand is not Demand.NONE or self.ledger.holds_claims

    @property
    def connected(self) -> bool:
        return self.stream is not None and self.stream.open

    def announce(self) -> None:
        """Wake the sender, and whoever waits for a change."""
        if self.stream:
            self.stream.ring()
        self.changed.notify_all()

    def next_frame(self, stream: Stream) -> WorkerFrame | None:
        with self.changed:
            if not stream.open or stream.welcome is None:
                return None
            now, ledger, frame = time.monotonic(), self.ledger, WorkerFrame()
            ledger.collect()
            if now >= stream.heartbeat_due:
                ledger.before_heartbeat(now)
            if results := ledger.take_results(stream.welcome.limits.batch_bytes):
                frame.complete.results.extend(results)
            if ledger.releases:
                frame.release.claims.extend(ledger.releases)
                ledger.releases.clear()
            self._add_claim(stream, frame)
            if now >= stream.heartbeat_due:
                frame.heartbeat.SetInParent()
                frame.heartbeat.claims.extend(ledger.claims())
                stream.heartbeat_due = now + _heartbeat_seconds(stream.welcome)
            stream.look_again_at = math.inf if self.needs_stream else self.stay_until
            if now >= stream.look_again_at:
                frame.goodbye.SetInParent()
                stream.said_goodbye = True
            self.changed.notify_all()
            return frame if frame.ListFields() else None

    def receive(self, stream: Stream, frame: ServerFrame) -> None:
        with self.changed:
            now, ledger = time.monotonic(), self.ledger
            if frame.HasField("welcome"):
                stream.welcome = frame.welcome
                stream.heartbeat_due = now + _heartbeat_seconds(frame.welcome)
                ledger.send_again()
            ledger.acknowledge(frame.ack)
            if frame.HasField("assign") and not stream.said_goodbye:  # which released them all
                self._accept(stream, frame.assign, now)
            for abort in frame.aborts:
                reason = _ABORT_REASONS.get(abort.reason, AbortReason.NO_LONGER_NEEDED)
                ledger.abort([abort.claim], reason, now)
            # In full flow the sender has nothing to learn from a reply, and is left asleep.
            in_full_flow = self.demand is Demand.STEADY and ledger.free_slots == stream.credit
            if not in_full_flow or ledger.releases or frame.aborts or frame.HasField("welcome"):
                self.announce()

    def _add_claim(self, stream: Stream, frame: WorkerFrame) -> None:
        if self.demand is Demand.NONE:
            if stream.credit:
                frame.claim.withdraw = True
                stream.credit, stream.asking = 0, False
        elif (credit := self.ledger.free_slots - stream.credit) > 0 and not stream.asking:
            frame.claim.credit = credit
            frame.claim.answer_now = stream.asking = self.demand is Demand.ONCE
            stream.credit += credit

    def _accept(self, stream: Stream, assign: Assign, now: float) -> None:
        versions = stream.versions
        for version in assign.versions:
            # A copy, since a part of a message keeps all of it in memory.
            versions[version.id] = AssignedVersion.FromString(version.SerializeToString())
        runs = list(assign.runs)
        wanted = 0 if self.demand is Demand.NONE else min(stream.credit, len(runs))
        stream.credit -= wanted
        self.ledger.releases.extend(run.claim for run in runs[wanted:])
        if assign.answered and stream.asking:
            stream.credit, stream.asking = 0, False
            if self.demand is Demand.ONCE:
                self.demand = Demand.NONE
        run, grade = self._run, self._grade
        if jobs := [Job(one, versions, run, grade, now) for one in runs[:wanted]]:
            if not self._keeping_time:
                threading.Thread(
                    target=self._keep_time, args=(Stalls(),), name="evalplane-time", daemon=True
                ).start()
                self._keeping_time = True
            self.ledger.add(jobs)  # first, so that a run is in flight from its first line
            try:
                self.runner.start(jobs, on_loop=jobs[0].on_loop)
            except RuntimeError:
                self.ledger.remove(jobs)
                raise

    def _finished(self, job: Job) -> None:
        self.ledger.finished.append(job)
        if (stream := self.stream) and stream.open:
            stream.ring()
            return
        with self.changed:
            self.ledger.collect()
            self.announce()

    def _keep_time(self, stalls: Stalls) -> None:
        ledger = self.ledger
        while True:
            time.sleep(TICK_SECONDS)
            with self.changed:
                now = time.monotonic()
                stalls.tick(ledger.running.values(), self.runner.loop_in_use, now)
                ledger.pass_time(now)
                self.announce()
                if not ledger.awaits_time:
                    self._keeping_time = False
                    return


def _heartbeat_seconds(welcome: leases_pb2.Welcome) -> float:
    return welcome.heartbeat_interval.ToNanoseconds() / 1e9
