import asyncio
from types import SimpleNamespace

from sqlalchemy import insert

from evalplane_server import subjects
from evalplane_server.access.tables import projects
from evalplane_server.db import open_database
from evalplane_server.resolving import watching
from evalplane_server.versions import catalog as versions

CALLER = SimpleNamespace(project_id=1, actor="test")


def go_live(tx, name):
    subject = subjects.ensure(tx, 1, name)
    versions.make_live(tx, subject, versions.add(tx, CALLER, subject, "{}", ""))


def test_watches_share_their_reads_and_wake_only_for_their_own_subjects(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "POLL_SECONDS", 10**12)

    async def scenario(db):
        await db.write(lambda tx: tx.execute(insert(projects).values(name="p", created_at=0)))
        await db.write(go_live, "harness:own")
        reads, read = [], db.read
        db.read = lambda *arguments: reads.append(1) or read(*arguments)
        shared = watching.Watching(db)
        watches = [shared.watch_live(CALLER, ["harness:own"]) for _ in range(100)]
        await asyncio.gather(*map(anext, watches))
        assert len(reads) == 2

        pushes = asyncio.gather(*map(anext, watches))
        for name in ("harness:other", "harness:another", "harness:own"):
            await db.write(go_live, name)
        assert {push.version.id for push in await pushes} == {"harness:own@2"}
        assert len(reads) == 4

    async def run():
        async with open_database(None, tmp_path / "db") as db, asyncio.timeout(30):
            await scenario(db)

    asyncio.run(run())
