"""The results of some consecutive items, read as columns: a row per run would cost far more."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, ColumnElement, Integer, Table, bindparam, case, func, select

from evalplane.v1.experiments_pb2 import RUN_STATUS_COMPLETED
from evalplane_server.db import Row, Transaction
from evalplane_server.db.dialect import AsArray
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import failed_attempts, runs

_SEPARATOR = "\x1f"  # JSON text never holds it
_STATUSES = 4
_BYTES_PER_NAME = 500


def _in_block(table: Table) -> ColumnElement[bool]:
    first, last = (bindparam(end, type_=BigInteger) for end in ("first", "last"))
    return (table.c.experiment_id == bindparam("experiment")) & table.c.number.between(first, last)


def _usage(table: Table) -> list[AsArray]:
    return [AsArray(table.c[name]) for name in ("input_tokens", "output_tokens", "cost_usd")]


_RUNS = select(
    func.min(runs.c.code_revision),
    func.max(runs.c.code_revision),
    # Three in one, because every aggregate costs the same.
    AsArray((runs.c.number * _STATUSES + runs.c.status) * 2 + runs.c.agent_failed.cast(Integer)),
    func.aggregate_strings(
        case((runs.c.status == RUN_STATUS_COMPLETED, runs.c.scores_json), else_="{}"), _SEPARATOR
    ),
    AsArray(runs.c.seconds),
    *_usage(runs),
).where(_in_block(runs))
_REVISIONS = (
    select(runs.c.code_revision, func.count())
    .where(_in_block(runs))
    .group_by(runs.c.code_revision)
    .order_by(func.min(runs.c.number))
)
_LAST_ATTEMPT = select(runs.c.attempt).where(
    runs.c.experiment_id == failed_attempts.c.experiment_id,
    runs.c.number == failed_attempts.c.number,
)
_EARLIER_ATTEMPTS = select(AsArray(failed_attempts.c.number), *_usage(failed_attempts)).where(
    _in_block(failed_attempts), failed_attempts.c.attempt < _LAST_ATTEMPT.scalar_subquery()
)


class Columns(NamedTuple):
    code_revisions: dict[str, int]
    packed: NDArray[np.float64]
    scores: str
    seconds: NDArray[np.float64]
    usage: Sequence[NDArray[np.float64]]
    # Their runs' numbers, then their usage, which was paid for too.
    earlier_attempts: Sequence[NDArray[np.float64]]


def read(tx: Transaction, experiment: Row, numbers: range) -> Columns:
    block = {"experiment": experiment.id, "first": numbers[0], "last": numbers[-1]}
    revision, other_revision, packed, scores, seconds, *usage = tx.one(_RUNS, **block)
    revisions = {revision: len(packed)} if len(packed) else {}
    if revision != other_revision:
        revisions = tx.mapping(_REVISIONS, **block)
    earlier = tx.one(_EARLIER_ATTEMPTS, **block)
    return Columns(revisions, packed, scores or "", seconds, usage, earlier)


class Block:
    """Flat arrays by item, arm and trial, which never change. None is a measure that no run has."""

    def __init__(self, layout: Layout, positions: range, columns: Columns) -> None:
        self.positions = positions
        self.size = len(positions) * layout.arms * layout.trials
        self.code_revisions = columns.code_revisions
        self.runs = len(columns.packed)

        def cells_of(numbers: NDArray[Any]) -> NDArray[Any]:
            position, arm, trial = layout.locate(numbers.astype(np.int64))
            cell = ((position - positions.start) * layout.arms + arm) * layout.trials + trial
            return np.asarray(cell)

        rest, agent_failed = np.divmod(columns.packed.astype(np.int64), 2)
        numbers, status = np.divmod(rest, _STATUSES)
        cells = cells_of(numbers)
        self.status = np.zeros(self.size, np.int8)
        self.status[cells] = status
        self.agent_failed = np.zeros(self.size, bool)
        self.agent_failed[cells] = agent_failed

        earlier, *earlier_usage = columns.earlier_attempts
        last = [(cells, spent) for spent in columns.usage]
        before = [(cells_of(earlier), spent) for spent in earlier_usage]
        self.measures = {
            "seconds": self._total([(cells, columns.seconds)]),
            "tokens": self._total([*last[:2], *before[:2]]),
            "cost_usd": self._total([last[2], before[2]]),
        }
        self._take_scores(cells, columns.scores.split(_SEPARATOR) if self.runs else [])

    def values(self, score: str) -> NDArray[np.float64] | None:
        if score not in self._scores:
            return None
        by_text = np.full(self._texts + 1, np.nan)
        texts, values = self._scores[score]
        by_text[texts] = values
        return by_text.take(self._text_of)

    @functools.cached_property
    def bytes(self) -> int:
        arrays = [self.status, self.agent_failed, self._text_of, *self.measures.values()]
        arrays += [array for pair in self._scores.values() for array in pair]
        names = _BYTES_PER_NAME * len(self._scores)
        return names + sum(array.nbytes for array in arrays if array is not None)

    def _total(
        self, parts: Sequence[tuple[NDArray[Any], NDArray[np.float64]]]
    ) -> NDArray[np.float64] | None:
        total = None
        for cells, spent in parts:
            measured = ~np.isnan(spent)
            if measured.any():
                total = np.full(self.size, np.nan) if total is None else total
                spenders = cells[measured]
                total[spenders] = np.nan_to_num(total[spenders])
                np.add.at(total, spenders, spent[measured])
        return total

    def _take_scores(self, cells: NDArray[Any], texts: list[str]) -> None:
        """Most runs share their scores' text with many others, so each is parsed and held once."""
        distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        self._texts = len(distinct)
        narrow = np.min_scalar_type(self._texts)
        indexes = np.fromiter(map(distinct.__getitem__, texts), narrow, len(texts))
        self._text_of = np.full(self.size, self._texts, narrow)
        self._text_of[cells] = indexes

        # Sparse, because a grader may name its scores after the item.
        by_name: dict[str, dict[int, float]] = defaultdict(dict)
        for index, scores in enumerate(msgspec.json.decode(f"[{','.join(distinct)}]")):
            for name, value in scores.items():
                scored = by_name[name]
                if value is not None:
                    scored[index] = value
        self._scores = {
            name: (np.fromiter(scored, narrow), np.fromiter(scored.values(), float))
            for name, scored in by_name.items()
        }
        sharing = np.bincount(indexes)
        self.scored_runs = Counter(
            {name: int(sharing[scored].sum()) for name, (scored, _) in self._scores.items()}
        )
