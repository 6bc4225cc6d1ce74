"""How an experiment's items are ordered, and how a run's number gives its item, arm and trial."""

import random
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray
from sqlalchemy import BigInteger, Boolean, ColumnElement, and_, bindparam, func, insert, select

from evalplane_server.datasets.tables import items
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments.tables import planned_items

Number = TypeVar("Number", int, NDArray[Any])

CANDIDATE, BASELINE = 0, 1
_PRIME = 2**31 - 1


def members(dataset_id: Any, split: Any, with_required: Any = False) -> ColumnElement[bool]:
    """The split's current items, and perhaps the required ones of either split."""
    chosen = (items.c.split == split) | and_(items.c.required, with_required)
    return and_(items.c.dataset_id == dataset_id, items.c.retired_in.is_(None), chosen)


_IS_MEMBER = members(
    bindparam("dataset"), bindparam("of_split"), bindparam("with_required", type_=Boolean)
)
_COUNT = select(func.count(), func.count().filter(items.c.required), func.max(items.c.size)).where(
    _IS_MEMBER
)
_DRAWN = (items.c.draw * bindparam("factor") + bindparam("offset")) % _PRIME
_POSITION = func.row_number().over(order_by=(items.c.required.desc(), _DRAWN, items.c.id)) - 1
_STORE = insert(planned_items).from_select(
    list(planned_items.c),
    select(bindparam("experiment", type_=BigInteger), _POSITION, items.c.id).where(_IS_MEMBER),
)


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


def count(tx: Transaction, dataset_id: int, split: int, with_required: bool) -> Row:
    """How many items would be planned, how many of them are required, and the largest's size."""
    return tx.one(_COUNT, dataset=dataset_id, of_split=split, with_required=with_required)


def store(tx: Transaction, experiment: Row) -> None:
    """Snapshot the split's current items: the required ones, then the rest in seeded order."""
    seeded = random.Random(experiment.seed)
    tx.execute(
        _STORE,
        experiment=experiment.id,
        dataset=experiment.dataset_id,
        of_split=experiment.split,
        with_required=experiment.required_items > 0,
        factor=seeded.randrange(1, _PRIME),
        offset=seeded.randrange(1, _PRIME),
    )
