"""A holdout wears out: each proposal gated on it gets a stricter level than the one before."""

import itertools

from sqlalchemy import delete, exists, func, insert, select

from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT
from evalplane_server.datasets.tables import datasets, items
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import plan
from evalplane_server.proposals.tables import holdout_uses


def take(tx: Transaction, experiment: Row) -> int:
    """Count one more use of the experiment's holdout, and return its number, from 1."""
    dataset = tx.one(select(datasets).where(datasets.c.id == experiment.dataset_id))
    of_dataset = holdout_uses.c.dataset_id == dataset.id
    uses = tx.mapping(
        select(holdout_uses.c.number, holdout_uses.c.dataset_revision).where(of_dataset)
    )
    if uses and _is_half_new(tx, dataset, since=min(uses.values())):
        tx.execute(delete(holdout_uses).where(of_dataset))
        uses = {}
    number = next(number for number in itertools.count(1) if number not in uses)
    tx.execute(
        insert(holdout_uses).values(
            dataset_id=dataset.id,
            number=number,
            experiment_id=experiment.id,
            dataset_revision=dataset.revision,
        )
    )
    return number


def give_back(tx: Transaction, experiment: Row) -> None:
    tx.execute(delete(holdout_uses).where(holdout_uses.c.experiment_id == experiment.id))


def restart(tx: Transaction, subject_id: int) -> None:
    its_datasets = select(datasets.c.id).where(datasets.c.subject_id == subject_id)
    tx.execute(delete(holdout_uses).where(holdout_uses.c.dataset_id.in_(its_datasets)))


def _is_half_new(tx: Transaction, dataset: Row, since: int) -> bool:
    """An item with a corrected expected value is not new: its input has been tuned to before."""
    if dataset.revision == since:
        return False
    earlier = items.alias("earlier")
    was_there = exists().where(
        earlier.c.identity == items.c.identity,
        earlier.c.dataset_id == dataset.id,
        earlier.c.input_hash == items.c.input_hash,
        earlier.c.added_in <= since,
    )
    holdout = plan.members(dataset.id, SPLIT_HOLDOUT, with_required=False)
    new = tx.scalar(select(func.count()).where(holdout, items.c.added_in > since, ~was_there))
    return bool(2 * new >= dataset.holdout_items)
