"""The state of the queue, summed over all projects, so that no label names anything of one."""

import asyncio
import contextlib
import functools
from collections.abc import Iterable

from opentelemetry.metrics import CallbackOptions, Meter, Observation
from sqlalchemy import func, select

from evalplane.errors import Unavailable
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_PAUSED, EXPERIMENT_STATE_RUNNING
from evalplane_server.db import NOW, Database, Row, Transaction
from evalplane_server.experiments import demand
from evalplane_server.experiments.tables import experiments, open_runs, runs
from evalplane_server.serving.health import Health

PATIENCE_SECONDS = 2

_MEANINGS = {
    "queue.depth": "Runs that wait for a worker, or for a retry",
    "queue.unserved": "Waiting runs that no worker has asked for in two minutes",
    "queue.age": "The longest that an experiment with waiting runs has stood still",
    "runs.held": "Runs that workers hold",
    "experiments.running": "Experiments that are running",
    "experiments.paused": "Experiments that are paused",
    "database.up": "Whether the database answered the latest probe",
}

_OPEN = select(func.count()).where(open_runs.c.experiment_id == experiments.c.id)
_LAST_CLAIM = _OPEN.with_only_columns(func.max(open_runs.c.claimed_at))
_LAST_RESULT = (
    select(runs.c.finished_at)
    .where(runs.c.experiment_id == experiments.c.id)
    .order_by(runs.c.number.desc())
    .limit(1)
)
_UNFINISHED = select(
    experiments.c.state,
    (experiments.c.run_limit - experiments.c.cursor).label("fresh"),
    _OPEN.scalar_subquery().label("open"),
    _OPEN.where(open_runs.c.due_at.is_not(None)).scalar_subquery().label("due"),
    NOW.label("now"),
    experiments.c.running_since,
    _LAST_CLAIM.scalar_subquery().label("claimed_at"),
    _LAST_RESULT.scalar_subquery().label("finished_at"),
    demand.IS_SERVED.label("is_served"),
).where(experiments.c.state.in_([EXPERIMENT_STATE_RUNNING, EXPERIMENT_STATE_PAUSED]))


class Gauges:
    def __init__(self, db: Database, health: Health, meter: Meter) -> None:
        self._db = db
        self._health = health
        self._values: dict[str, float] = {}
        for name, meaning in _MEANINGS.items():
            unit = "s" if name.endswith(".age") else ""
            observe = functools.partial(self._observe, name)
            meter.create_observable_gauge(f"evalplane.{name}", [observe], unit, meaning)

    async def refresh(self) -> None:
        """Without a database the figures are absent, and not stale."""
        values = {}
        if self._health.has_database:
            with contextlib.suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    values = await self._db.read(measure)
        self._values = values | {"database.up": int(self._health.has_database)}

    def _observe(self, name: str, _: CallbackOptions) -> Iterable[Observation]:
        value = self._values.get(name)
        return [] if value is None else [Observation(value)]


def measure(tx: Transaction) -> dict[str, float]:
    """One statement. A run that was never claimed has no row, so a long queue costs nothing."""
    rows = tx.all(_UNFINISHED)
    running = [row for row in rows if row.state == EXPERIMENT_STATE_RUNNING]
    waiting = [row for row in running if row.fresh or row.due]
    return {
        "queue.depth": sum(row.fresh + row.due for row in waiting),
        "queue.unserved": sum(row.fresh + row.due for row in waiting if not row.is_served),
        "queue.age": max(map(_seconds_still, waiting), default=0),
        "runs.held": sum(row.open - row.due for row in rows),
        "experiments.running": len(running),
        "experiments.paused": len(rows) - len(running),
    }


def _seconds_still(row: Row) -> float:
    return float(row.now - max(row.running_since, row.claimed_at or 0, row.finished_at or 0))
