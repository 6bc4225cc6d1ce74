"""An experiment's results without their payloads, as arrays by item, arm and trial."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalplane_server import stats
from evalplane_server.db import Database, Row
from evalplane_server.experiments import blocks, memory
from evalplane_server.experiments.blocks import Block
from evalplane_server.experiments.plan import Layout

RUNS_PER_BLOCK = 10_000
# One block is unpacked while the database gathers the next.
_READERS = 2


class Results:
    """Covers some consecutive positions of the plan. NaN is a value that was not measured.

    An array of floats is put together each time that it is asked for, so that few exist at once.
    """

    def __init__(self, layout: Layout, positions: range, parts: Sequence[Block] = ()) -> None:
        self.layout = layout
        self.positions = positions
        self._blocks = parts
        self.status = self._joined(lambda block: block.status, np.int8(0))  # 0 until finished
        self.agent_failed = self._joined(lambda block: block.agent_failed, np.False_)
        self.code_revisions: Counter[str] = Counter()
        scored: Counter[str] = Counter()
        for block in parts:
            self.code_revisions.update(block.code_revisions)
            scored.update(block.scored_runs)
        self._score_names = sorted(scored, key=lambda name: (-scored[name], name))

    @property
    def tokens(self) -> NDArray[np.float64]:
        return self._joined(lambda block: block.measures["tokens"])

    @property
    def cost_usd(self) -> NDArray[np.float64]:
        return self._joined(lambda block: block.measures["cost_usd"])

    @property
    def seconds(self) -> NDArray[np.float64]:
        return self._joined(lambda block: block.measures["seconds"])

    def paired_items(self) -> int:
        """How many items have a finished run in every arm."""
        return int(np.sum(np.all(np.any(self.status, axis=2), axis=1)))

    def score_names(self) -> list[str]:
        """The most widely scored first."""
        return self._score_names

    def values(self, score: str) -> NDArray[np.float64]:
        return self._joined(lambda block: block.values(score))

    def arms(self, score: str) -> list[stats.Trials]:
        return self.as_arms(self.values(score))

    def as_arms(self, values: NDArray[np.float64]) -> list[stats.Trials]:
        return [
            stats.Trials(values[:, arm], self.agent_failed[:, arm], self.status[:, arm] != 0)
            for arm in range(self.layout.arms)
        ]

    def _joined(
        self, column: Callable[[Block], NDArray[Any] | None], absent: Any = np.nan
    ) -> NDArray[Any]:
        arms, trials = self.layout.arms, self.layout.trials
        joined, start = np.full(len(self.positions) * arms * trials, absent), 0
        for block in self._blocks:
            if (values := column(block)) is not None:
                joined[start : start + block.size] = values
            start += block.size
        return joined.reshape(-1, arms, trials)


async def load(db: Database, experiment: Row, items: int | None = None) -> Results:
    """The first shuffled items: by default, all that the cursor has reached."""
    layout = Layout.of(experiment)
    if items is None:
        items = layout.items_below(experiment.cursor)
    return await _load(db, experiment, range(layout.required, layout.required + items))


async def load_required(db: Database, experiment: Row) -> Results:
    return await _load(db, experiment, range(experiment.required_items))


async def read_ahead(db: Database, experiment: Row, start: int, finished_below: int) -> int:
    """Remember the whole blocks from this position that lie below this run. Return their end."""
    layout = Layout.of(experiment)
    size = _items_per_block(layout)
    end = start + (layout.locate(finished_below)[0] - start) // size * size
    if end > start:
        await _load(db, experiment, range(start, end))
    return max(start, end)


async def _load(db: Database, experiment: Row, positions: range) -> Results:
    """Read, in short transactions, only the blocks that this server does not have whole."""
    layout, known = Layout.of(experiment), memory.of(db).blocks_of(experiment)
    spans = list(_spans(layout, positions, known))
    found = {span: known[span.start] for span in spans if _is_known(span, known)}
    missing = iter([span for span in spans if span not in found])

    async def read_missing() -> None:
        for span in missing:
            numbers = range(_first_run(layout, span.start), _first_run(layout, span.stop))
            columns = await db.read(blocks.read, experiment, numbers)
            found[span] = block = await asyncio.to_thread(Block, layout, span, columns)
            if block.runs == len(numbers):
                known.setdefault(span.start, block)

    await asyncio.gather(*(read_missing() for _ in range(_READERS)))
    memory.of(db).trim()
    return Results(layout, positions, [found[span] for span in spans])


def _items_per_block(layout: Layout) -> int:
    return max(1, RUNS_PER_BLOCK // (layout.arms * layout.trials))


def _spans(layout: Layout, positions: range, known: dict[int, Block]) -> Iterator[range]:
    most, start = _items_per_block(layout), positions.start
    while start < positions.stop:
        stop = known[start].positions.stop if start in known else start + most
        yield range(start, min(stop, positions.stop))
        start = stop


def _is_known(span: range, known: dict[int, Block]) -> bool:
    return span.start in known and known[span.start].positions == span


def _first_run(layout: Layout, position: int) -> int:
    if position < layout.required:
        return position * layout.trials
    return layout.runs_through(position - layout.required)
