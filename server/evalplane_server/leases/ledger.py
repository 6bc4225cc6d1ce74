"""One experiment's runs. The fence is here.

A change takes open runs out of their table, and `close` writes back those that are still open,
the new claims and the results: one statement, however many runs there are. That statement tests
the experiment's stamp, so a ledger can also start from memory, with no lock and no read.
"""

import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table, bindparam, delete, exists, func, select, union_all

from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.runs_pb2 import ERROR_KIND_RATE_LIMITED, ERROR_KIND_WORKER_LOST, RunError
from evalplane_server.db import NOW, Change, Outdated, Transaction, among
from evalplane_server.experiments import lifecycle, topics
from evalplane_server.experiments.tables import (
    OpenRun,
    experiments,
    failed_attempts,
    new_stamp,
    open_runs,
    runs,
)
from evalplane_server.leases import rules
from evalplane_server.leases.memory import CLOCK_SLACK_SECONDS, Memory
from evalplane_server.leases.regrades import Originals
from evalplane_server.leases.submissions import UNMEASURED, ClaimKey, Submission

_OF_EXPERIMENT = open_runs.c.experiment_id == bindparam("experiment")
_TAKE = (
    delete(open_runs)
    .where(_OF_EXPERIMENT, among(open_runs.c.number, "numbers"))
    .returning(open_runs)
)
_DUE = (
    select(open_runs.c.number)
    .where(_OF_EXPERIMENT, open_runs.c.due_at <= bindparam("now"))
    .order_by(open_runs.c.due_at)
    .limit(bindparam("most"))
)
_LOCK = (
    select(experiments, NOW.label("now"))
    .where(among(experiments.c.id, "ids"))
    .order_by(experiments.c.id)
    .with_for_update(key_share=True)
)
_STORED = union_all(
    *(
        select(table.c.number, table.c.attempt, table.c.worker).where(
            table.c.experiment_id == bindparam("experiment"), among(table.c.number, "numbers"), only
        )
        for table, only in (
            (runs, runs.c.status == pb.RUN_STATUS_COMPLETED),
            (failed_attempts, failed_attempts.c.is_workers_word),
        )
    )
)
_LOST = RunError(kind=ERROR_KIND_WORKER_LOST, message="the worker stopped answering")


@dataclass(frozen=True)
class Holder:
    """The worker at the other end of a stream."""

    stream_id: int
    project_id: int
    worker: str
    process: int
    code_revision: str


class Ledger:
    def __init__(self, tx: Transaction, start: Memory, is_locked: bool) -> None:
        experiment = self.experiment = start.experiment
        self.now: float = experiment.now if is_locked else start.now
        self.cursor = start.cursor
        self.spending = dataclasses.replace(start.spending)
        self.originals = Originals(tx, experiment) if experiment.regraded_experiment_id else None
        self._start = start
        self._is_locked = is_locked
        self._stamp, self._clock_offset = start.stamp, start.clock_offset
        self._taken: list[int] = []
        self._tx = tx
        self._id: int = experiment.id
        self._project_id: int = experiment.project_id
        self._open: dict[int, OpenRun] = {}
        self._company: dict[int, int | None] = {}
        self._results: list[tuple[Any, ...]] = []
        self._failed_attempts: list[tuple[Any, ...]] = []

    def take(self, numbers: Sequence[int]) -> list[OpenRun]:
        """Bring these runs in, where they are open, so that `claimed` finds them."""
        if not numbers:
            return []
        if self._is_locked:
            rows = self._tx.all(_TAKE, experiment=self._id, numbers=numbers)
            taken = {row[1]: OpenRun._make(row) for row in rows}
        else:
            known = self._start.open_runs
            taken = {number: known[number] for number in numbers}
        if self.originals:
            self.originals.load(numbers)
        self._open |= taken
        self._taken += taken
        return list(taken.values())

    def open_run(self, number: int) -> OpenRun | None:
        return self._open.get(number)

    def claimed(self, holder: Holder, key: ClaimKey) -> OpenRun | None:
        """The fence: the run, only if this is its latest claim and that claim has not ended."""
        run = self._open.get(key[1])
        if run is None or holder.project_id != self._project_id:
            return None
        return run if run.attempt == key[2] and run.worker == holder.worker else None

    def put(self, run: OpenRun) -> None:
        self._open[run.number] = run
        if run.due_at is not None:
            self._tx.announce(topics.WORK)

    def submit(self, holder: Holder, run: OpenRun, submission: Submission) -> None:
        if self.originals:
            run, submission = self.originals.carry_over(run, submission)
        error, cost = submission.error, submission.spend[2]
        if cost is not None:
            self.spending.cost_usd += cost
            self.spending.costed_claims += 1
        if error is None:
            self._finish(run, pb.RUN_STATUS_COMPLETED, holder.code_revision, submission)
            return
        kind = rules.effective_kind(run, error, self.now)
        if kind == ERROR_KIND_RATE_LIMITED and cost is None:
            self.spending.claims -= 1
        self._note_failure(run, kind, submission)
        waiting, is_retried = rules.after_error(run, error, self.now)
        if is_retried:
            self.put(waiting)
        else:
            self._give_up(run._replace(agent_failed=waiting.agent_failed), holder, submission)

    def already_stored(self, claims: Sequence[tuple[Holder, ClaimKey]]) -> list[bool]:
        """Whether each claim's result was accepted before. Call after `close`."""
        if not claims:
            return []
        numbers = [key[1] for _, key in claims]
        stored = set(map(tuple, self._tx.all(_STORED, experiment=self._id, numbers=numbers)))
        return [
            holder.project_id == self._project_id and (*key[1:], holder.worker) in stored
            for holder, key in claims
        ]

    @property
    def fresh_runs(self) -> int:
        return int(min(self.experiment.run_limit - self.cursor, self._allowance()))

    def grant_fresh(self, holder: Holder, most: int) -> list[OpenRun]:
        first, count = self.cursor, min(most, self.fresh_runs)
        self.cursor += count
        self.spending.claims += count
        _, _, *claim = OpenRun(self._id, first, 1, holder.stream_id, holder.worker, self.now)
        numbers = range(first, self.cursor)
        granted = [tuple.__new__(OpenRun, (self._id, number, *claim)) for number in numbers]
        self._open.update(zip(numbers, granted, strict=True))
        return granted

    def take_due(self, most: int) -> list[OpenRun]:
        most = int(min(most, self._allowance()))
        return self.take(self._tx.scalars(_DUE, experiment=self._id, now=self.now, most=most))

    def may_join(self, holder: Holder, run: OpenRun) -> bool:
        losses = run.losses + (run.worker is not None)
        company = self._most_losses_held(holder)
        return losses >= rules.LOSSES or rules.may_join(losses, company, bool(self.fresh_runs))

    def grant_again(self, holder: Holder, run: OpenRun) -> OpenRun | None:
        """Hand a due run on, unless it has lost too many workers."""
        if not self.spending.runs_left:
            return None
        is_lost = run.worker is not None
        losses = run.losses + is_lost
        if is_lost:
            assert run.stream_id is not None
            self._tx.announce(topics.claims_of(run.stream_id))
            lost = Submission((self._id, run.number, run.attempt), _LOST, is_workers_word=False)
            self._note_failure(run, ERROR_KIND_WORKER_LOST, lost)
            if losses >= rules.LOSSES:
                if self.originals:
                    run, lost = self.originals.carry_over(run, lost)
                self._give_up(run, holder, lost)
                return None
        self.spending.claims += 1
        self._company[holder.stream_id] = max(losses, self._most_losses_held(holder) or 0)
        run = run._replace(attempt=run.attempt + 1, losses=losses)
        run = rules.held(run, holder.stream_id, holder.worker, self.now)
        self.put(run)
        return run

    def _allowance(self) -> float:
        if not self.spending.is_blind:
            return self.spending.runs_left
        stored = exists().where(open_runs.c.experiment_id == self._id, open_runs.c.due_at.is_(None))
        has_runs_out = any(run.due_at is None for run in self._open.values())
        return self.spending.allowance(has_runs_out or self._tx.scalar(select(stored)))

    @staticmethod
    def close(tx: Transaction, ledgers: Sequence["Ledger"]) -> None:
        """Write what they changed. Raise Outdated if one began from a memory that is stale."""
        changes, deadline = [], math.inf
        new_rows: dict[Table, list[Any]] = {runs: [], failed_attempts: [], open_runs: []}
        for ledger in ledgers:
            if change := ledger._change():
                changes.append(change)
                new_rows[runs] += ledger._results
                new_rows[failed_attempts] += ledger._failed_attempts
                new_rows[open_runs] += ledger._open.values()
            if not ledger._is_locked:
                deadline = min(deadline, ledger.now + CLOCK_SLACK_SECONDS)
        if changes:
            now = tx.write_if_unchanged(experiments, open_runs, changes, new_rows, deadline)
            for ledger in ledgers:
                ledger._clock_offset = now - time.monotonic()
                ledger._follow_up()

    def memory(self, earlier: Memory | None) -> Memory:
        """After the commit. It takes over what `earlier` knew, if nothing came in between."""
        known = earlier.open_runs if earlier and earlier.stamp == self._start.stamp else {}
        for number in self._taken:
            known.pop(number, None)
        known |= self._open
        return Memory(
            self.experiment, self._stamp, self.cursor, self.spending, self._clock_offset, known
        )

    def _change(self) -> Change | None:
        if self._is_locked and not (self._taken or self._open or self._results):
            return None
        if not self._is_locked and not self._open.keys().isdisjoint(self._taken):
            raise Outdated  # one statement cannot both delete a row and put it back
        self._stamp = new_stamp()
        progress = {
            "stamp": self._stamp,
            "cursor": self.cursor,
            "claims": self.spending.claims,
            "cost_usd": self.spending.cost_usd,
            "costed_claims": self.spending.costed_claims,
        }
        return Change(self._id, self._start.stamp, progress, () if self._is_locked else self._taken)

    def _follow_up(self) -> None:
        tx, experiment = self._tx, self.experiment
        if self._start.spending.is_blind:
            tx.announce(topics.WORK)
        if not (self._results or self._failed_attempts):
            return
        if experiment.proposal_id is None:
            if not self._open and self.cursor == experiment.run_limit:
                lifecycle.finish_if_complete(tx, experiment)
        elif (
            self.cursor >= experiment.look_end
            or not self.spending.runs_left
            or not experiment.looked_at_items
        ):
            tx.announce(topics.LOOKS)

    def _most_losses_held(self, holder: Holder) -> int | None:
        """Among the stream's runs of this experiment; None when it holds none."""
        if holder.stream_id not in self._company:
            most = select(func.max(open_runs.c.losses)).where(
                open_runs.c.stream_id == holder.stream_id, open_runs.c.experiment_id == self._id
            )
            self._company[holder.stream_id] = self._tx.scalar(most)
        return self._company[holder.stream_id]

    def _give_up(self, run: OpenRun, holder: Holder, submission: Submission) -> None:
        status = pb.RUN_STATUS_FAILED if run.agent_failed else pb.RUN_STATUS_INVALID
        self._finish(run, status, holder.code_revision, submission)

    def _finish(self, run: OpenRun, status: int, revision: str, result: Submission) -> None:
        del self._open[run.number]
        claim = (self._id, run.number, run.attempt, status, run.agent_failed, run.worker)
        outcome = (result.seconds, result.size, result.scores_json, result.comments_json)
        self._results.append(
            (*claim, revision, self.now, *result.spend, *outcome, result.output_json)
        )

    def _note_failure(self, run: OpenRun, kind: int, result: Submission) -> None:
        assert result.error is not None
        self._failed_attempts.append(
            (
                self._id,
                run.number,
                run.attempt,
                run.worker,
                kind,
                result.is_workers_word,
                *(UNMEASURED if self.originals else result.spend),  # the agent ran only once
                result.error.message,
            )
        )


def locked(tx: Transaction, experiment_ids: Collection[int]) -> list[Ledger]:
    """Of those that exist. One statement, however many ids are invented."""
    rows = tx.all(_LOCK, ids=list(experiment_ids)) if experiment_ids else ()
    return [Ledger(tx, Memory.of(row), is_locked=True) for row in rows]


def each_claim(tx: Transaction, keys: Iterable[ClaimKey]) -> Iterator[tuple[Ledger, ClaimKey]]:
    """Yield each key with a ledger that has taken its run. Run this to its end."""
    by_experiment = defaultdict(list)
    for key in keys:
        by_experiment[key[0]].append(key)
    for ledger in locked(tx, by_experiment):
        own = by_experiment[ledger.experiment.id]
        ledger.take([key[1] for key in own])
        for key in own:
            yield ledger, key
        Ledger.close(tx, [ledger])
