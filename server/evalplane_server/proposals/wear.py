"""A holdout wears out: each proposal gated on it gets a stricter level than the one before."""

import itertools

from sqlalchemy import delete, func, insert, select

from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT
from evalplane_server.datasets.tables import input_splits, items
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.experiments import plan
from evalplane_server.proposals.tables import holdout_uses


def take(tx: Transaction, experiment: Row) -> int:
    """Count one more use of the experiment's holdout, and return its number, from 1."""
    earlier = select(holdout_uses.c.number, holdout_uses.c.taken_at)
    uses = tx.mapping(earlier.filter_by(subject_id=experiment.subject_id))
    if uses and _is_half_new(tx, experiment, since=min(uses.values())):
        restart(tx, experiment.subject_id)
        uses = {}
    number = next(number for number in itertools.count(1) if number not in uses)
    tx.execute(
        insert(holdout_uses).values(
            subject_id=experiment.subject_id,
            number=number,
            experiment_id=experiment.id,
            taken_at=NOW,
        )
    )
    return number


def give_back(tx: Transaction, experiment: Row) -> None:
    tx.execute(delete(holdout_uses).filter_by(experiment_id=experiment.id))


def restart(tx: Transaction, subject_id: int) -> None:
    tx.execute(delete(holdout_uses).filter_by(subject_id=subject_id))


def _is_half_new(tx: Transaction, experiment: Row, since: float) -> bool:
    """By input: an item with a corrected expected value has been tuned to before."""
    arrived_at = select(input_splits.c.arrived_at).where(
        input_splits.c.input_hash == items.c.input_hash,
        input_splits.c.subject_id == experiment.subject_id,
    )
    counts = select(func.count(), func.count().filter(arrived_at.scalar_subquery() > since))
    holdout = plan.members(experiment.dataset_id, SPLIT_HOLDOUT, with_required=False)
    total, new = tx.one(counts.select_from(items).where(holdout))
    return bool(2 * new >= total)
