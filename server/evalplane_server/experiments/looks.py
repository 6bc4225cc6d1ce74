"""A proposal's experiment runs in stages. After each it waits for the proposal to take a look."""

import statistics

from sqlalchemy import ColumnElement, exists, func, select, update

from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.experiments import topics
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import experiments, open_runs, runs

STRAGGLER_SECONDS = 10
STRAGGLER_MEDIANS = 3
_MEDIAN_OVER_RUNS = 1000

_OWN_OPEN_RUN = open_runs.c.experiment_id == experiments.c.id

# A look takes a whole prefix of the shuffle, never just the runs that finished first.
IS_DUE: ColumnElement[bool] = (experiments.c.cursor >= experiments.c.look_end) & ~exists().where(
    _OWN_OPEN_RUN, open_runs.c.number < experiments.c.look_end
)
HAS_RUNS_OUT = exists().where(_OWN_OPEN_RUN, open_runs.c.due_at.is_(None))


def aim_at(tx: Transaction, experiment: Row, items: int) -> None:
    """Set the next look after this many shuffled items, and hand out runs up to there."""
    end = Layout.of(experiment).runs_through(items)
    change(tx, experiment, look_end=end, run_limit=max(end, experiment.run_limit))
    tx.announce(topics.WORK)


def run_ahead(tx: Transaction, experiment: Row, items: int) -> None:
    """Hand out runs up to a later look, while a straggler holds the next one open."""
    end = Layout.of(experiment).runs_through(items)
    behind = (experiments.c.id == experiment.id) & (experiments.c.run_limit < end)
    tx.execute(update(experiments).where(behind).values(run_limit=end))
    tx.announce(topics.WORK)


def has_straggler(tx: Transaction, experiment: Row) -> bool:
    oldest = tx.scalar(
        select(NOW - func.min(open_runs.c.claimed_at)).where(
            open_runs.c.experiment_id == experiment.id, open_runs.c.due_at.is_(None)
        )
    )
    if oldest is None or oldest <= STRAGGLER_SECONDS:
        return False
    latest = select(runs.c.seconds).where(runs.c.experiment_id == experiment.id)
    finished = tx.scalars(latest.order_by(runs.c.number.desc()).limit(_MEDIAN_OVER_RUNS))
    timed = [seconds for seconds in finished if seconds is not None] or [0]
    return bool(finished) and oldest > STRAGGLER_MEDIANS * statistics.median(timed)


def change(tx: Transaction, experiment: Row, **values: object) -> None:
    tx.execute(update(experiments).where(experiments.c.id == experiment.id).values(values))
