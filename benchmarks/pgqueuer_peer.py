"""The workload through PgQueuer, in its own environment. Prints runs per second.

    python -m benchmarks.pgqueuer_peer EMPTY_DATABASE_URL RUNS plain|batched

plain: each job inserts its own result. batched: results share a COPY, which each job awaits.
"""

import asyncio
import json
import sys
import time

import asyncpg
import uvloop
from pgqueuer.db import AsyncpgDriver
from pgqueuer.qm import QueueManager
from pgqueuer.queries import Queries

from benchmarks import workload

ENQUEUE_BATCH = 5000


class GroupWriter:
    """Writes all rows that arrived during the previous COPY in the next one."""

    def __init__(self, pool):
        self.pool, self.rows, self.waiters = pool, [], []
        self.pending = asyncio.Event()

    async def write(self, row):
        done = asyncio.get_running_loop().create_future()
        self.rows.append(row)
        self.waiters.append(done)
        self.pending.set()
        await done

    async def run(self):
        async with self.pool.acquire() as connection:
            while True:
                await self.pending.wait()
                self.pending.clear()
                rows, waiters, self.rows, self.waiters = self.rows, self.waiters, [], []
                await connection.copy_records_to_table("results", records=rows)
                for done in waiters:
                    done.set_result(None)


async def no_reset(connection):
    """Spares the peer asyncpg's round trip on release."""


async def enqueue(admin, runs):
    producer = Queries(AsyncpgDriver(admin))
    await producer.install()
    await admin.execute(
        "CREATE TABLE results (id bigint PRIMARY KEY, output jsonb NOT NULL, score float8 NOT NULL)"
    )
    for start in range(0, runs, ENQUEUE_BATCH):
        numbers = range(start, min(start + ENQUEUE_BATCH, runs))
        payloads = [json.dumps(workload.make_input(number)).encode() for number in numbers]
        await producer.enqueue(["run"] * len(payloads), payloads, [0] * len(payloads))
    await admin.execute("ANALYZE pgqueuer")


async def drain(url, runs, mode):
    admin = await asyncpg.connect(url)
    await enqueue(admin, runs)
    size = 2 if mode == "batched" else 16
    pool = await asyncpg.create_pool(url, min_size=size, max_size=size, reset=no_reset)
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(url))))
    writer, handled = GroupWriter(pool), 0

    @manager.entrypoint("run")
    async def run(job):
        nonlocal handled
        output = workload.answer(json.loads(job.payload))
        row = (output["id"], json.dumps(output), workload.score(output))
        if mode == "batched":
            await writer.write(row)
        else:
            await pool.execute("INSERT INTO results VALUES ($1, $2, $3)", *row)
        handled += 1
        if handled == runs:
            manager.shutdown.set()

    writing = asyncio.create_task(writer.run())
    started = time.perf_counter()
    await manager.run(batch_size=32, max_concurrent_tasks=workload.CONCURRENCY)
    seconds = time.perf_counter() - started
    writing.cancel()

    logged = await admin.fetchval("SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'")
    assert logged == await admin.fetchval("SELECT count(*) FROM results") == runs
    return runs / seconds


if __name__ == "__main__":
    print(uvloop.run(drain(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
