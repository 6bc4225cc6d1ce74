"""How an experiment's items are ordered, and how a run's number gives its item, arm and trial."""

import random
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray
from sqlalchemy import BigInteger, ColumnElement, func, insert, literal, select

from evalplane_server.datasets.tables import items
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments.tables import planned_items

Number = TypeVar("Number", int, NDArray[Any])

CANDIDATE, BASELINE = 0, 1
_PRIME = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Layout:
    """An item's runs are consecutive, so that drift in a model or tool meets both arms.

    A proposal's required items come first, and run on the candidate alone.
    """

    arms: int
    trials: int
    required: int = 0

    @classmethod
    def of(cls, experiment: Row) -> "Layout":
        arms = 1 if experiment.baseline is None else 2
        return cls(arms, experiment.trials, experiment.required_items)

    def runs_through(self, items: int) -> int:
        """The runs of the required items, and of this many after them."""
        return (self.required + items * self.arms) * self.trials

    def items_below(self, run: int) -> int:
        """How many shuffled items have a run with a lower number."""
        return max(0, self.locate(run - 1)[0] + 1 - self.required)

    def locate(self, number: Number) -> tuple[Number, Number, Number]:
        """The run's position in the plan, its arm and its trial."""
        is_shuffled = number >= self.required * self.trials
        arms = 1 + is_shuffled * (self.arms - 1)
        skipped = (arms - 1) * self.required * self.trials
        position, within = divmod(number + skipped, arms * self.trials)
        # The arms take turns to go first, or one would always find a warm prompt cache.
        return position, (within + position) % arms, within // arms

    def runs_of(self, position: int) -> range:
        """For a shuffled item."""
        before = position - self.required
        return range(self.runs_through(before), self.runs_through(before + 1))


def members(dataset_id: int, split: int, with_required: bool) -> ColumnElement[bool]:
    """The split's current items, and perhaps the required ones of either split."""
    chosen = items.c.split == split
    if with_required:
        chosen |= items.c.required
    return (items.c.dataset_id == dataset_id) & items.c.retired_in.is_(None) & chosen


def store(tx: Transaction, experiment: Row) -> None:
    """Snapshot the split's current items: the required ones, then the rest in seeded order."""
    seeded = random.Random(experiment.seed)
    factor, offset = (literal(seeded.randrange(1, _PRIME), BigInteger) for _ in range(2))
    order = (items.c.required.desc(), (items.c.draw * factor + offset) % _PRIME, items.c.id)
    shuffled = select(
        literal(experiment.id, BigInteger), func.row_number().over(order_by=order) - 1, items.c.id
    ).where(members(experiment.dataset_id, experiment.split, experiment.required_items > 0))
    tx.execute(insert(planned_items).from_select(list(planned_items.c), shuffled))
