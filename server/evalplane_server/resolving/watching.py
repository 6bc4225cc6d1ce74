"""Pushes live versions to apps."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Sequence

from sqlalchemy import select

from evalplane.errors import InvalidInput
from evalplane.v1 import resolving_pb2 as pb
from evalplane.v1.versions_pb2 import Version
from evalplane_server.access import Caller
from evalplane_server.background import wait_for
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.db.grouping import Grouping
from evalplane_server.subjects import check_form, subjects
from evalplane_server.versions import catalog as versions

MOST_SUBJECTS = 1000
POLL_SECONDS = 5


class Watching:
    """An app's processes watch the same subjects, so they share their reads."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._subjects = Grouping(db.read, _with_live_versions)
        self._versions = Grouping(db.read, _live_version)

    async def watch_live(
        self, caller: Caller, names: Sequence[str]
    ) -> AsyncGenerator[pb.WatchLiveResponse]:
        if not 0 < len(names) <= MOST_SUBJECTS:
            raise InvalidInput(f"a watch must name from 1 to {MOST_SUBJECTS:,} subjects")
        watched = frozenset(map(check_form, names))
        moved = asyncio.Event()
        sent: dict[str, tuple[int, int]] = {}
        with contextlib.ExitStack() as stack:
            for name in watched:
                topic = versions.topic_of(caller.project_id, name)
                stack.enter_context(self._db.signals.subscribed(topic, moved.set))
            while True:
                moved.clear()
                for subject in await self._subjects.ask((caller.project_id, watched), None):
                    if sent.get(subject.name) != (subject.live_version, subject.epoch):
                        sent[subject.name] = subject.live_version, subject.epoch
                        version = await self._versions.ask(subject, None)
                        yield pb.WatchLiveResponse(version=version, epoch=subject.epoch)
                # All watches poll on one beat, to share that read too.
                await wait_for(moved, POLL_SECONDS - time.monotonic() % POLL_SECONDS)


def _with_live_versions(
    tx: Transaction, watched: tuple[int, frozenset[str]], watches: Sequence[None]
) -> list[Sequence[Row]]:
    project_id, names = watched
    named = (subjects.c.project_id == project_id) & subjects.c.name.in_(names)
    rows = tx.all(select(subjects).where(named, subjects.c.live_version.is_not(None)))
    return [rows] * len(watches)


def _live_version(tx: Transaction, subject: Row, watches: Sequence[None]) -> list[Version]:
    return [versions.read(tx, subject, subject.live_version)] * len(watches)
