"""Answers small requests together: whatever gathered while the last transaction was in flight."""

import asyncio
import copy
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

from evalplane.errors import EvalplaneError, Unavailable
from evalplane_server.db.transaction import Transaction

Lane = TypeVar("Lane", bound=Hashable)
Request = TypeVar("Request")
Answer = TypeVar("Answer")

LARGEST_GROUP = 256


class Grouping(Generic[Lane, Request, Answer]):
    """A group commit, given `db.write`, or a shared read, given `db.read`.

    A transaction begins after its requests have come, and their answers follow its commit.
    Each lane has one in flight, and waits for no other lane.

    `query` gives each request its answer, or the error that refuses it. If it raises instead,
    each request is tried alone, so none fails for its neighbour's fault.
    """

    def __init__(
        self,
        transact: Callable[..., Awaitable[Any]],
        query: Callable[[Transaction, Lane, Sequence[Request]], Sequence[Answer | EvalplaneError]],
    ) -> None:
        self._transact = transact
        self._query = query
        self._waiting: dict[Lane, deque[tuple[Request, asyncio.Future[Answer]]]] = {}
        self._emptying: dict[Lane, asyncio.Task[None]] = {}

    async def ask(self, lane: Lane, request: Request) -> Answer:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        if lane not in self._waiting:
            self._waiting[lane] = deque()
            self._emptying[lane] = asyncio.create_task(self._empty(lane))
        self._waiting[lane].append((request, answer))
        return await answer

    async def _empty(self, lane: Lane) -> None:
        waiting = self._waiting[lane]
        try:
            while size := min(len(waiting), LARGEST_GROUP):
                await self._answer(lane, [waiting.popleft() for _ in range(size)])
        finally:
            del self._waiting[lane], self._emptying[lane]

    async def _answer(
        self, lane: Lane, group: Sequence[tuple[Request, asyncio.Future[Answer]]]
    ) -> None:
        group = [(request, answer) for request, answer in group if not answer.cancelled()]
        if not group:
            return
        outcomes: Sequence[Answer | Exception]
        try:
            outcomes = await self._transact(self._query, lane, [request for request, _ in group])
        except Unavailable as outage:
            outcomes = [copy.copy(outage) for _ in group]  # each with a traceback of its own
        except Exception as error:
            if len(group) > 1:
                for member in group:
                    await self._answer(lane, [member])
                return
            outcomes = [error]
        for (_, answer), outcome in zip(group, outcomes, strict=True):
            if answer.cancelled():
                continue
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)
