"""Who gets in, and how much one key may have the server do at once."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from evalplane.errors import LimitExceeded
from evalplane_server.access import Caller, keys, sign_ins
from evalplane_server.db import Database, Transaction

# A revocation clears the cache at once; this bounds the wait when that signal is lost.
REMEMBERED_SECONDS = 1
TRANSFER_SECONDS = 60
_LOOK_UPS_AT_ONCE = 2

_LookUp = Callable[[Transaction, str], Caller]


@dataclass(frozen=True)
class Lane:
    what: str
    at_once: int
    most_waiting: int


CALLS = Lane("calls", at_once=8, most_waiting=1000)
TRANSFERS = Lane("imports and exports", at_once=8, most_waiting=100)
STREAMS = Lane("workers and watches", at_once=10_000, most_waiting=0)


class Turn:
    def __init__(self, turns: asyncio.Semaphore) -> None:
        self._turns = turns
        self._is_held = False

    async def take(self) -> None:
        self._is_held = self._is_held or await self._turns.acquire()

    def pass_on(self) -> None:
        """Let another call of the key in, until `take`."""
        if self._is_held:
            self._is_held = False
            self._turns.release()


class Admission:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: dict[tuple[_LookUp, str], tuple[Caller, float]] = {}
        self._look_ups = asyncio.Semaphore(_LOOK_UPS_AT_ONCE)
        self._present: Counter[tuple[int, Lane]] = Counter()
        self._turns: dict[tuple[int, Lane], asyncio.Semaphore] = {}

    def forget_keys(self) -> None:
        self._known = {}

    async def authenticate(self, authorization: str) -> Caller:
        return await self._caller(keys.authenticate, keys.bearer(authorization))

    async def authenticate_session(self, session: str) -> Caller:
        return await self._caller(sign_ins.authenticate, session)

    async def sign_in_with_key(self, key: str) -> str:
        caller = await self._caller(keys.authenticate, key)
        async with self.turn(caller, CALLS):
            return await self._db.write(sign_ins.start_session, caller)

    async def sign_in_with_link(self, link: str) -> str:
        async with self._look_ups:
            return await self._db.write(sign_ins.redeem_link, link)

    async def sign_out(self, session: str) -> None:
        await self._db.write(sign_ins.end_session, session)

    async def _caller(self, look_up: _LookUp, secret: str) -> Caller:
        """A secret that has been seen never queues behind a flood of wrong ones."""
        known = self._known  # not `_known` again later, which a revocation may have replaced
        caller, checked_at = known.get((look_up, secret), (None, 0.0))
        if caller and time.monotonic() - checked_at < REMEMBERED_SECONDS:
            return caller
        async with contextlib.nullcontext() if caller else self._look_ups:
            checked_at = time.monotonic()
            caller = await self._db.read(look_up, secret)
        known[look_up, secret] = caller, checked_at
        return caller

    @contextlib.asynccontextmanager
    async def turn(self, caller: Caller, lane: Lane) -> AsyncIterator[Turn]:
        """A request's body is read only in its turn, so a waiting one takes little memory."""
        place = caller.key_id, lane
        if self._present[place] >= lane.at_once + lane.most_waiting:
            raise LimitExceeded(f"this key has too many {lane.what} open; send fewer at a time")
        turn = Turn(self._turns.setdefault(place, asyncio.Semaphore(lane.at_once)))
        self._present[place] += 1
        try:
            await turn.take()
            yield turn
        finally:
            turn.pass_on()
            self._present[place] -= 1
            if not self._present[place]:
                del self._present[place], self._turns[place]
