"""What one server remembers of the experiments that it has read lately. It may forget anything.

A finished run changes only by a resume, so nothing is remembered across one.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from evalplane import limits
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_RUNNING
from evalplane_server.db import Database, Row
from evalplane_server.experiments.blocks import Block

K = TypeVar("K")
T = TypeVar("T")

# Below this, working a figure out takes about as long as fetching a kept one.
LARGE_RUNS = 5_000
# A large, running experiment's figures rest this many times as long as they took.
REST_FACTOR = 20
LONGEST_REST_SECONDS = 10

_MOST_BLOCK_BYTES = 64 * limits.MIB
_MOST_EXPERIMENTS = 64
_MOST_ANSWERS = 32


@dataclass
class _Answer:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    value: Any = None
    finished_runs: int = -1
    rests_until: float = 0


class Memory:
    def __init__(self) -> None:
        self.has_seen_an_end = asyncio.Event()  # of a large experiment
        self._blocks: dict[Hashable, dict[int, Block]] = {}
        self._answers: dict[Hashable, _Answer] = {}

    def blocks_of(self, experiment: Row) -> dict[int, Block]:
        """Those in which every run has finished, by their first position."""
        return _recalled(self._blocks, _identity(experiment), {}, _MOST_EXPERIMENTS)

    def forget_blocks(self, experiment: Row) -> None:
        self._blocks.pop(_identity(experiment), None)

    def trim(self) -> None:
        """The latest experiment stays whatever its size, or each poll would read all of it."""
        total = 0
        for age, (key, known) in enumerate(reversed(list(self._blocks.items()))):
            total += sum(block.bytes for block in known.values())
            if age and total > _MOST_BLOCK_BYTES:
                del self._blocks[key]

    async def shared(
        self, experiment: Row, question: Hashable, work: Callable[[], Awaitable[T]]
    ) -> T:
        """Work an answer out once for all who ask, and again only when more runs have finished."""
        key = (_identity(experiment), experiment.state, experiment.looked_at_items, question)
        answer = _recalled(self._answers, key, _Answer(), _MOST_ANSWERS)
        async with answer.turn:
            started = time.monotonic()
            if answer.finished_runs < experiment.finished_runs and started >= answer.rests_until:
                answer.value, answer.finished_runs = await work(), experiment.finished_runs
                if is_large(experiment) and experiment.state == EXPERIMENT_STATE_RUNNING:
                    now = time.monotonic()
                    rest = min(REST_FACTOR * (now - started), LONGEST_REST_SECONDS)
                    answer.rests_until = now + rest
            return cast(T, answer.value)


_MEMORIES: WeakKeyDictionary[Database, Memory] = WeakKeyDictionary()


def of(db: Database) -> Memory:
    return _MEMORIES.setdefault(db, Memory())


def is_large(experiment: Row) -> bool:
    return bool(experiment.cursor >= LARGE_RUNS)


def _identity(experiment: Row) -> Hashable:
    """By its random key, since SQLite can give a deleted experiment's id to a new one."""
    return experiment.trace_key, experiment.resumes


def _recalled(recent: dict[K, T], key: K, new: T, most: int) -> T:
    """The key's value, which is now the last in `recent`."""
    value = recent[key] = recent.pop(key, new)
    if len(recent) > most:
        del recent[next(iter(recent))]
    return value
