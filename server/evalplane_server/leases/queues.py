"""What the running experiments have to hand out, as last read. The ledger has the final word."""

import math
import time
from dataclasses import dataclass, field

from sqlalchemy import func, select

from evalplane import limits
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_RUNNING
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.experiments import demand, looks
from evalplane_server.experiments.spending import Spending
from evalplane_server.experiments.tables import experiments, open_runs
from evalplane_server.leases.memory import Memory
from evalplane_server.leases.read_ahead import ReadAhead
from evalplane_server.subjects import subjects

# The most item bytes that one transaction loads for one experiment.
_BYTES_PER_TURN = 64 * limits.MIB

_NEXT_DUE = select(func.min(open_runs.c.due_at)).where(
    open_runs.c.experiment_id == experiments.c.id, open_runs.c.due_at.is_not(None)
)
_RUNNING = (
    select(
        experiments,
        subjects.c.name,
        NOW.label("now"),
        looks.IS_DUE.label("awaits_look"),
        looks.HAS_RUNS_OUT.label("has_runs_out"),
        (_NEXT_DUE.scalar_subquery() - NOW).label("due_in"),
    )
    .join(subjects, subjects.c.id == experiments.c.subject_id)
    .where(experiments.c.state == EXPERIMENT_STATE_RUNNING)
)


@dataclass(eq=False, slots=True)
class Queue:
    experiment_id: int
    resumes: int
    subject: str
    serves: demand.Kind
    runs_per_turn: int
    fresh_runs: int
    retry_at: float  # on the monotonic clock; infinite when no run waits for a retry
    awaits_look: bool
    memory: Memory
    outages_in_a_row: int = 0
    read_ahead: ReadAhead = field(default_factory=ReadAhead)

    def available(self, now: float) -> int:
        if self.retry_at <= now:
            return self.runs_per_turn
        return min(self.fresh_runs, self.runs_per_turn)

    @property
    def is_held_back(self) -> bool:
        """Whether runs will be there to hand out, with no worker finishing anything first."""
        return self.fresh_runs > 0 or self.retry_at < math.inf or self.awaits_look


def read(tx: Transaction) -> list[Queue]:
    return [_queue(row) for row in tx.all(_RUNNING)]


def _queue(row: Row) -> Queue:
    affordable = Spending.of(row).allowance(row.has_runs_out)
    has_retry = affordable and row.due_in is not None
    return Queue(
        experiment_id=row.id,
        resumes=row.resumes,
        subject=row.name,
        serves=demand.Kind(row.subject_id, row.pool, row.regraded_experiment_id is not None),
        runs_per_turn=max(_BYTES_PER_TURN // max(row.largest_item, 1), 1),
        fresh_runs=int(min(row.run_limit - row.cursor, affordable)),
        retry_at=time.monotonic() + row.due_in if has_retry else math.inf,
        awaits_look=bool(row.awaits_look) or not (affordable or row.has_runs_out),
        memory=Memory.of(row),
    )
