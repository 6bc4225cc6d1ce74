"""The workload through PgQueuer, in its own environment. Prints one figure.

    python -m benchmarks.pgqueuer_peer EMPTY_DATABASE_URL JOBS MODE

plain: jobs per second, when each inserts its own result.
batched: the same, when results share a COPY, which each job awaits.
best: as batched, with no limit on the jobs that the worker has claimed.
enqueue: jobs enqueued per second.
dispatch: the median milliseconds from enqueueing a job to its start, on an idle worker.
"""

import asyncio
import json
import statistics
import sys
import time

import asyncpg
import uvloop
from pgqueuer.db import AsyncpgDriver
from pgqueuer.qm import QueueManager
from pgqueuer.queries import Queries

from benchmarks import workload

ENQUEUE_BATCH = 5000
LIMITED = {"batch_size": 32, "max_concurrent_tasks": workload.CONCURRENCY}
UNLIMITED = {"batch_size": 500}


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
    """Return the jobs per second, leaving out the time to make their payloads."""
    producer, seconds = Queries(AsyncpgDriver(admin)), 0
    for start in range(0, runs, ENQUEUE_BATCH):
        numbers = range(start, min(start + ENQUEUE_BATCH, runs))
        payloads = [json.dumps(workload.make_input(number)).encode() for number in numbers]
        started = time.perf_counter()
        await producer.enqueue(["run"] * len(payloads), payloads, [0] * len(payloads))
        seconds += time.perf_counter() - started
    assert await admin.fetchval("SELECT count(*) FROM pgqueuer") == runs
    return runs / seconds


async def dispatch(admin, manager, samples):
    producer, starts, seconds = Queries(AsyncpgDriver(admin)), asyncio.Queue(), []

    @manager.entrypoint("run")
    async def run(job):
        starts.put_nowait(time.perf_counter())

    serving = asyncio.create_task(manager.run(**LIMITED))
    for pause in workload.idle_pauses(samples):
        await asyncio.sleep(pause)
        sent = time.perf_counter()
        await producer.enqueue("run", json.dumps(workload.make_input(0)).encode())
        seconds.append(await starts.get() - sent)
    manager.shutdown.set()
    await serving
    return 1000 * statistics.median(seconds[-samples:])


async def drain(url, admin, manager, runs, mode):
    await admin.execute(
        "CREATE TABLE results (id bigint PRIMARY KEY, output jsonb NOT NULL, score float8 NOT NULL)"
    )
    await enqueue(admin, runs)
    await admin.execute("ANALYZE pgqueuer")
    size = 16 if mode == "plain" else 2
    pool = await asyncpg.create_pool(url, min_size=size, max_size=size, reset=no_reset)
    writer, handled = GroupWriter(pool), 0

    @manager.entrypoint("run")
    async def run(job):
        nonlocal handled
        output = workload.answer(json.loads(job.payload))
        row = (output["id"], json.dumps(output), workload.score(output))
        if mode == "plain":
            await pool.execute("INSERT INTO results VALUES ($1, $2, $3)", *row)
        else:
            await writer.write(row)
        handled += 1
        if handled == runs:
            manager.shutdown.set()

    writing = asyncio.create_task(writer.run())
    started = time.perf_counter()
    await manager.run(**(UNLIMITED if mode == "best" else LIMITED))
    seconds = time.perf_counter() - started
    writing.cancel()

    logged = await admin.fetchval("SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'")
    assert logged == await admin.fetchval("SELECT count(*) FROM results") == runs
    return runs / seconds


async def measure(url, jobs, mode):
    admin = await asyncpg.connect(url)
    await Queries(AsyncpgDriver(admin)).install()
    if mode == "enqueue":
        return await enqueue(admin, jobs)
    manager = QueueManager(Queries(AsyncpgDriver(await asyncpg.connect(url))))
    if mode == "dispatch":
        return await dispatch(admin, manager, jobs)
    return await drain(url, admin, manager, jobs, mode)


if __name__ == "__main__":
    print(uvloop.run(measure(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
