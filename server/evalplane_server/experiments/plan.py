"""How an experiment's items are ordered, and how a run's number gives its item, arm and trial."""

import random
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray
from sqlalchemy import BigInteger, func, insert, literal, select

from evalplane_server.datasets.tables import items
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments.tables import planned_items

Number = TypeVar("Number", int, NDArray[Any])

CANDIDATE, BASELINE = 0, 1
_PRIME = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Layout:
    """An item's runs are consecutive, so that drift in a model or tool meets both arms."""

    arms: int
    trials: int

    @classmethod
    def of(cls, experiment: Row) -> "Layout":
        return cls(1 if experiment.baseline is None else 2, experiment.trials)

    @property
    def runs_per_item(self) -> int:
        return self.arms * self.trials

    def locate(self, number: Number) -> tuple[Number, Number, Number]:
        """The run's position in the plan, its arm and its trial."""
        position, within = divmod(number, self.arms * self.trials)
        # The arms take turns to go first, or one would always find a warm prompt cache.
        return position, (within + position) % self.arms, within // self.arms

    def runs_of(self, position: int) -> range:
        return range(position * self.runs_per_item, (position + 1) * self.runs_per_item)


def store(tx: Transaction, experiment: Row) -> None:
    """Snapshot the split's current items: the required ones, then the rest in seeded order."""
    seeded = random.Random(experiment.seed)
    factor, offset = (literal(seeded.randrange(1, _PRIME), BigInteger) for _ in range(2))
    order = (items.c.required.desc(), (items.c.draw * factor + offset) % _PRIME, items.c.id)
    shuffled = select(
        literal(experiment.id, BigInteger), func.row_number().over(order_by=order) - 1, items.c.id
    ).where(
        items.c.dataset_id == experiment.dataset_id,
        items.c.split == experiment.split,
        items.c.retired_in.is_(None),
    )
    tx.execute(insert(planned_items).from_select(list(planned_items.c), shuffled))
