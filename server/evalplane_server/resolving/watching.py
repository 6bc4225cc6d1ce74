"""Pushes live versions to apps."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from sqlalchemy import select

from evalplane.errors import InvalidInput
from evalplane.v1.versions_pb2 import Version
from evalplane_server.access import Caller
from evalplane_server.background import wait_for
from evalplane_server.db import Database, Transaction
from evalplane_server.subjects import check_form, subjects
from evalplane_server.versions import catalog as versions

MOST_SUBJECTS = 1000
POLL_SECONDS = 5


async def watch_live(db: Database, caller: Caller, names: Sequence[str]) -> AsyncGenerator[Version]:
    if not 0 < len(names) <= MOST_SUBJECTS:
        raise InvalidInput(f"a watch must name from 1 to {MOST_SUBJECTS:,} subjects")
    names = [check_form(name) for name in names]
    moved = asyncio.Event()
    sent: dict[str, int] = {}
    with db.signals.subscribed(versions.LIVE_MOVED, moved.set):
        while True:
            moved.clear()
            for name, number in (await db.read(_live_numbers, caller.project_id, names)).items():
                if number != sent.get(name):
                    version = await db.read(versions.get, caller, name, versions.LIVE)
                    sent[name] = version.number
                    yield version
            await wait_for(moved, POLL_SECONDS)


def _live_numbers(tx: Transaction, project_id: int, names: Sequence[str]) -> dict[str, int | None]:
    named = (subjects.c.project_id == project_id) & subjects.c.name.in_(names)
    return tx.mapping(select(subjects.c.name, subjects.c.live_version).where(named))
