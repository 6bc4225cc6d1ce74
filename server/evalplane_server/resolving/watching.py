"""Pushes live versions to apps."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from sqlalchemy import select

from evalplane.errors import InvalidInput
from evalplane.v1 import resolving_pb2 as pb
from evalplane_server.access import Caller
from evalplane_server.background import wait_for
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.subjects import check_form, subjects
from evalplane_server.versions import catalog as versions

MOST_SUBJECTS = 1000
POLL_SECONDS = 5


async def watch_live(
    db: Database, caller: Caller, names: Sequence[str]
) -> AsyncGenerator[pb.WatchLiveResponse]:
    if not 0 < len(names) <= MOST_SUBJECTS:
        raise InvalidInput(f"a watch must name from 1 to {MOST_SUBJECTS:,} subjects")
    names = [check_form(name) for name in names]
    moved = asyncio.Event()
    sent: dict[str, tuple[int, int]] = {}
    with db.signals.subscribed(versions.LIVE_MOVED, moved.set):
        while True:
            moved.clear()
            for subject in await db.read(_with_live_versions, caller.project_id, names):
                if sent.get(subject.name) != (subject.live_version, subject.epoch):
                    sent[subject.name] = subject.live_version, subject.epoch
                    version = await db.read(versions.read, subject, subject.live_version)
                    yield pb.WatchLiveResponse(version=version, epoch=subject.epoch)
            await wait_for(moved, POLL_SECONDS)


def _with_live_versions(tx: Transaction, project_id: int, names: Sequence[str]) -> Sequence[Row]:
    named = (subjects.c.project_id == project_id) & subjects.c.name.in_(names)
    return tx.all(select(subjects).where(named, subjects.c.live_version.is_not(None)))
