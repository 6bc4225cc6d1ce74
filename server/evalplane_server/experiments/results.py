"""An experiment's results without their payloads, as arrays by item, arm and trial."""

import asyncio
import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from evalplane.v1 import experiments_pb2 as pb
from evalplane_server import stats
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import failed_attempts, runs

_RUNS_PER_READ = 10_000


class Results:
    """Covers some consecutive positions of the plan. NaN is a value that was not measured."""

    def __init__(self, layout: Layout, positions: range) -> None:
        self.layout = layout
        self.positions = positions
        shape = (len(positions), layout.arms, layout.trials)
        self.status = np.zeros(shape, np.int8)  # 0 until the run has finished
        self.agent_failed = np.zeros(shape, bool)
        self.tokens, self.cost_usd, self.seconds = (np.full(shape, np.nan) for _ in range(3))
        self.code_revisions: Counter[str] = Counter()
        # Kept sparse, because a grader may name its scores after the item.
        self._scores: dict[str, tuple[array[int], array[float]]] = defaultdict(
            lambda: (array("q"), array("d"))
        )

    def paired_items(self) -> int:
        """How many items have a finished run in every arm."""
        return int(np.sum(np.all(np.any(self.status, axis=2), axis=1)))

    def score_names(self) -> list[str]:
        """The most widely scored first."""
        return sorted(self._scores, key=lambda name: (-len(self._scores[name][0]), name))

    def values(self, score: str) -> NDArray[np.float64]:
        values = np.full(self.status.shape, np.nan)
        if score in self._scores:
            numbers, scored = self._scores[score]
            values[self._cells(np.asarray(numbers))] = scored
        return values

    def arms(self, score: str) -> list[stats.Trials]:
        return self.as_arms(self.values(score))

    def as_arms(self, values: NDArray[np.float64]) -> list[stats.Trials]:
        return [
            stats.Trials(values[:, arm], self.agent_failed[:, arm], self.status[:, arm] != 0)
            for arm in range(self.layout.arms)
        ]

    def add(self, finished: Sequence[Row], earlier_attempts: Sequence[Row]) -> None:
        if not finished:
            return
        numbers, status, failed, revisions, scores, seconds, *usage = zip(*finished, strict=True)
        cells = self._cells(np.array(numbers))
        self.status[cells] = status
        self.agent_failed[cells] = failed
        self.seconds[cells] = np.array(seconds, float)
        self.code_revisions.update(revisions)
        self._add_usage(numbers, *usage)
        if earlier_attempts:
            self._add_usage(*zip(*earlier_attempts, strict=True))

        # Most runs share their scores' text with many others, so each text is parsed once.
        runs_by_text = defaultdict(list)
        for number, run_status, text in zip(numbers, status, scores, strict=True):
            if run_status == pb.RUN_STATUS_COMPLETED:
                runs_by_text[text].append(number)
        for text, alike in runs_by_text.items():
            for name, value in json.loads(text).items():
                scored_runs, values = self._scores[name]
                if value is not None:
                    scored_runs.extend(alike)
                    values.extend([value] * len(alike))

    def _cells(self, numbers: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        position, arm, trial = self.layout.locate(numbers)
        return position - self.positions.start, arm, trial

    def _add_usage(self, numbers: Sequence[int], *usage: Sequence[Any]) -> None:
        input_tokens, output_tokens, cost_usd = (np.array(column, float) for column in usage)
        for total, spent in (
            (self.tokens, input_tokens),
            (self.tokens, output_tokens),
            (self.cost_usd, cost_usd),
        ):
            measured = ~np.isnan(spent)
            if measured.any():
                cells = self._cells(np.array(numbers)[measured])
                total[cells] = np.nan_to_num(total[cells])
                np.add.at(total, cells, spent[measured])


async def load(db: Database, experiment: Row, items: int | None = None) -> Results:
    """The first shuffled items: by default, all that the cursor has reached."""
    layout = Layout.of(experiment)
    if items is None:
        items = layout.items_below(experiment.cursor)
    results = Results(layout, range(layout.required, layout.required + items))
    return await _fill(db, experiment, results, layout.runs_through(0), layout.runs_through(items))


async def load_required(db: Database, experiment: Row) -> Results:
    layout = Layout.of(experiment)
    results = Results(layout, range(layout.required))
    return await _fill(db, experiment, results, 0, layout.runs_through(0))


async def _fill(db: Database, experiment: Row, results: Results, first: int, end: int) -> Results:
    """Read in short transactions."""
    for start in range(first, end, _RUNS_PER_READ):
        rows = await db.read(_read, experiment.id, start, min(start + _RUNS_PER_READ, end) - 1)
        await asyncio.to_thread(results.add, *rows)
    return results


def _read(
    tx: Transaction, experiment_id: int, first: int, last: int
) -> tuple[Sequence[Row], Sequence[Row]]:
    finished = select(
        *(runs.c.number, runs.c.status, runs.c.agent_failed, runs.c.code_revision),
        *(runs.c.scores_json, runs.c.seconds),
        *(runs.c.input_tokens, runs.c.output_tokens, runs.c.cost_usd),
    ).where(runs.c.experiment_id == experiment_id, runs.c.number.between(first, last))
    earlier = failed_attempts.c
    last_attempt = select(runs.c.attempt).where(
        runs.c.experiment_id == earlier.experiment_id, runs.c.number == earlier.number
    )
    paid_for_too = select(
        earlier.number, earlier.input_tokens, earlier.output_tokens, earlier.cost_usd
    ).where(
        earlier.experiment_id == experiment_id,
        earlier.number.between(first, last),
        earlier.attempt < last_attempt.scalar_subquery(),
    )
    return tx.all(finished), tx.all(paid_for_too)
