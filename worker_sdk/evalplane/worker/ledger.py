"""The claims that a worker holds, from their assignment to their Ack. It outlives every stream."""

import itertools
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from evalplane import batching
from evalplane.v1.leases_pb2 import REFUSAL_REASON_MALFORMED, Ack, ClaimId, RunResult
from evalplane.v1.runs_pb2 import ERROR_KIND_RATE_LIMITED
from evalplane.worker.abort import AbortReason
from evalplane.worker.job import Job
from evalplane.worker.run import Run

log = logging.getLogger("evalplane")

# How long aborted code may take to return before it is reported.
ABORT_SECONDS = 1.0
# How much sooner the server may find a run overdue, having started its clock first.
HEAD_START_SECONDS = 1.0
# Runs that hold each other up every time must not be released for ever.
RELEASED_ATTEMPTS = 5

# With the attempt, since a run can come back while the thread of its last attempt lingers.
_Key = tuple[int, int, int]
# The item's split and the result: without the job, whose memory is then free before the Ack.
_Outcome = tuple[str, RunResult]


def _key(claim: ClaimId) -> _Key:
    return claim.experiment_id, claim.run, claim.attempt


@dataclass(frozen=True)
class RunSummary:
    """An error, an abort, a refused result and an undelivered one each count as failed."""

    claimed: int = 0
    completed: int = 0
    failed: int = 0


class Ledger:
    """Any thread may append to `finished` or call `runs`; all else needs the worker's lock."""

    def __init__(self, concurrency: int, abort: Callable[[Job, AbortReason], None]) -> None:
        self.finished: deque[Job] = deque()
        self.running: dict[_Key, Job] = {}
        self.lingering: dict[Job, float] = {}  # aborted but not returned, with when to say so
        self.releases: list[ClaimId] = []
        self._concurrency = concurrency
        self._abort_job = abort
        self._unacknowledged: dict[_Key, _Outcome] = {}
        self._unsent: deque[RunResult] = deque()
        self._written_off: set[_Key] = set()
        self._logged_errors: set[tuple[int, int]] = set()
        self._claimed = self._completed = self._failed = 0
        self._heartbeat_at = -math.inf

    @property
    def summary(self) -> RunSummary:
        return RunSummary(self._claimed, self._completed, self._failed)

    @property
    def settled(self) -> bool:
        return self._claimed == self._completed + self._failed

    @property
    def holds_claims(self) -> bool:
        return bool(self.running or self._unacknowledged or self.releases)

    @property
    def free_slots(self) -> int:
        """A slot is free once its result is sent, unless too many are waiting for an Ack."""
        backlog = max(len(self._unsent), len(self._unacknowledged) - self._concurrency)
        return self._concurrency - len(self.running) - len(self.lingering) - backlog

    def claims(self) -> list[ClaimId]:
        waiting = [result.claim for _, result in self._unacknowledged.values()]
        return [job.claim for job in self.running.values()] + waiting + self.releases

    def add(self, jobs: list[Job]) -> None:
        self._claimed += len(jobs)
        for job in jobs:
            self.running[job.key] = job

    def remove(self, jobs: list[Job]) -> None:
        """Undo `add`, for jobs that could not be started."""
        self._claimed -= len(jobs)
        for job in jobs:
            del self.running[job.key]

    def runs(self) -> Iterable[Run]:
        return (job.run for job in [*self.running.values(), *self.lingering])

    def collect(self) -> None:
        """Turn finished jobs into results to send, and free the slots of aborted ones."""
        while self.finished:
            job = self.finished.popleft()
            if job in self.lingering:
                del self.lingering[job]
                continue
            key = job.key
            del self.running[key]
            if job.result is None:  # it fired its own signal
                self._failed += 1
                self.releases.append(job.claim)
            else:
                self._queue(key, job, job.result)

    def take_results(self, most_bytes: int) -> list[RunResult]:
        # Half the slots, so that the worker runs one half while the database stores the other.
        half = itertools.islice(self._unsent, (self._concurrency + 1) // 2)
        batch = next(batching.by_bytes(half, RunResult.ByteSize, most_bytes), [])
        for _ in batch:
            self._unsent.popleft()
        return batch

    def send_again(self) -> None:
        self._unsent = deque(result for _, result in self._unacknowledged.values())

    def acknowledge(self, ack: Ack) -> None:
        for claim in ack.stored:
            if not (entry := self._settle(_key(claim))):
                continue
            split, result = entry
            if result.HasField("error"):
                self._failed += 1
                self._log_error(claim, split, result.error.kind, result.error.message)
            else:
                self._completed += 1
        for refusal in ack.refused:
            if entry := self._settle(_key(refusal.claim)):
                self._failed += 1
                if refusal.reason == REFUSAL_REASON_MALFORMED:
                    self._log_error(refusal.claim, entry[0], -1, refusal.message)

    def abort(self, claims: Iterable[ClaimId], reason: AbortReason, now: float) -> None:
        """Abort those that are still running. Of the others, the Ack will tell."""
        self.collect()
        for claim in claims:
            if job := self.running.get(_key(claim)):
                self._abort(job, reason, now)
                self._failed += 1

    def release_running(self, now: float) -> None:
        self.collect()
        for job in list(self.running.values()):
            self._release(job, AbortReason.WORKER_STOPPING, now)

    def before_heartbeat(self, now: float) -> None:
        """Give up the runs that have time left here, but that the server is about to time out.

        It does so at the second heartbeat that lists a run as overdue, and blames the agent.
        """
        last, self._heartbeat_at = self._heartbeat_at, time.time()
        overdue_by = min(last + HEAD_START_SECONDS, self._heartbeat_at)
        for key, job in list(self.running.items()):
            if job.overdue_at > overdue_by or job.deadline <= now:
                continue
            if job.claim.attempt <= RELEASED_ATTEMPTS:
                self._release(job, AbortReason.TIMED_OUT, now)
            else:
                self._time_out(key, job, job.held_up(), now)

    def write_off(self) -> None:
        """Count the results without an Ack as failed, but go on trying to deliver them."""
        self._failed += len(self._unacknowledged) - len(self._written_off)
        self._written_off = set(self._unacknowledged)

    def drop_results(self) -> None:
        if count := len(self._unacknowledged):
            log.warning("the worker stopped with %d of its results undelivered", count)
        self.write_off()
        for held in (self._unacknowledged, self._unsent, self._written_off, self.releases):
            held.clear()

    def pass_time(self, now: float) -> None:
        """Time out the runs that are due, and report the aborted ones that have not returned."""
        self.collect()
        for key, job in [entry for entry in self.running.items() if entry[1].deadline <= now]:
            if job.started_at is None:  # another run blocked the loop: not this one's failure
                self._release(job, AbortReason.TIMED_OUT, now)
            else:
                self._time_out(key, job, job.timed_out(), now)
        for job in [job for job, due in self.lingering.items() if due <= now]:
            self.lingering[job] = math.inf
            log.warning(
                "a run of experiment %d ignores its abort, and keeps its slot until it returns; "
                "check run.signal in long calls",
                job.claim.experiment_id,
            )

    @property
    def awaits_time(self) -> bool:
        return bool(self.running) or any(due < math.inf for due in self.lingering.values())

    def _queue(self, key: _Key, job: Job, result: RunResult) -> None:
        self._unacknowledged[key] = job.run.item.split, result
        self._unsent.append(result)

    def _settle(self, key: _Key) -> _Outcome | None:
        """Forget an acknowledged result, and return it unless it has been counted."""
        entry = self._unacknowledged.pop(key, None)
        if key in self._written_off:
            self._written_off.remove(key)
            return None
        return entry

    def _abort(self, job: Job, reason: AbortReason, now: float) -> None:
        del self.running[job.key]
        self.lingering[job] = now + ABORT_SECONDS
        self._abort_job(job, reason)

    def _time_out(self, key: _Key, job: Job, result: RunResult, now: float) -> None:
        self._queue(key, job, result)
        self._abort(job, AbortReason.TIMED_OUT, now)

    def _release(self, job: Job, reason: AbortReason, now: float) -> None:
        self._abort(job, reason, now)
        self._failed += 1
        self.releases.append(job.claim)

    def _log_error(self, claim: ClaimId, split: str, kind: int, message: str) -> None:
        """Log an experiment's first error of each kind; the server keeps them all."""
        experiment = claim.experiment_id
        if split == "holdout" or (experiment, kind) in self._logged_errors:
            return
        self._logged_errors.add((experiment, kind))
        what = "was rate limited" if kind == ERROR_KIND_RATE_LIMITED else "failed"
        headline = message.partition("\n")[0]
        log.warning("run %d of experiment %d %s: %s", claim.run, experiment, what, headline)
