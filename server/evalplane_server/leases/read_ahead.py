"""An experiment's next items. They never change, so they can be read before they are needed."""

import asyncio
import contextlib

from evalplane import limits
from evalplane.errors import Unavailable
from evalplane.v1.datasets_pb2 import Item
from evalplane_server.access import Sight
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.experiments import runs
from evalplane_server.experiments.plan import Layout

_MOST_ITEMS = 1024
_MOST_BYTES = limits.MIB


class ReadAhead:
    def __init__(self) -> None:
        self._items: dict[int, Item] = {}
        self._end = 0  # of what has been read, or is being read
        self._reading: asyncio.Task[None] | None = None

    def at(self, tx: Transaction, experiment: Row, positions: set[int]) -> dict[int, Item]:
        known = self._items
        if missing := positions - known.keys():
            return known | _read(tx, experiment, missing)
        return known

    def keep_ahead_of(self, db: Database, experiment: Row, cursor: int) -> None:
        """Read more beside the next commit, so that none waits for it."""
        position = Layout.of(experiment).locate(cursor)[0]
        # Only as far as it has come, so that a slow experiment holds little.
        count = min(_MOST_ITEMS, _MOST_BYTES // max(experiment.largest_item, 1), 16 * position)
        start, last = max(self._end, position), experiment.required_items + experiment.item_count
        is_busy = self._reading and not self._reading.done()
        if not is_busy and start - position < count and start < last:
            self._end = min(start + count, last)
            ahead = set(range(start, self._end))
            self._reading = asyncio.create_task(self._add(db, experiment, ahead, position))

    async def _add(self, db: Database, experiment: Row, ahead: set[int], position: int) -> None:
        with contextlib.suppress(Unavailable):  # `at` reads what is missing
            found = await db.lone_read(_read, experiment, ahead)
            # A new dict, since a transaction's thread may be reading the old one.
            self._items = {at: item for at, item in self._items.items() if at >= position} | found


def _read(tx: Transaction, experiment: Row, positions: set[int]) -> dict[int, Item]:
    # A worker sees the items of the runs that it holds, holdout or not.
    return runs.items_at(tx, Sight(experiment.project_id, unsealed=True), experiment, positions)
