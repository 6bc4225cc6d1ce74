"""How soon a lost run moves and an Abort arrives, and how many workers one server keeps."""

import asyncio
import contextlib
import resource
import tempfile
import time
from pathlib import Path

import grpc
import numpy as np

from evalplane.v1 import leases_pb2, leases_pb2_grpc
from tests.faults.test_processes import WorkerProcess
from tests.support.processes import ServerProcess
from tests.support.raw import SUBJECT, Api, result

KILLS = 5
ABORTS = 300
HOLD_SECONDS = 75  # two and a half leases


@contextlib.contextmanager
def servers(url, count):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        started = [stack.enter_context(ServerProcess(Path(folder), url)) for _ in range(count)]
        yield [stack.enter_context(contextlib.closing(Api(each.endpoint))) for each in started]


def seconds_until_a_killed_workers_runs_move(api):
    api.experiment(8)
    with WorkerProcess(api.endpoint, "doomed", 8, hold_from=0) as doomed:
        doomed.until("holding", times=8)
        heir = api.worker("heir")
        doomed.process.kill()
        killed_at = time.perf_counter()
        runs = heir.wait_for_runs(8)
        seconds = time.perf_counter() - killed_at
    heir.complete(*map(result, runs))
    return seconds


def abort_milliseconds(cancelling, serving):
    """From sending the cancel to the worker's reading of the Abort."""
    experiment = cancelling.experiment(1)
    worker, samples = serving.worker().keep_alive(), []
    for _ in range(ABORTS):
        worker.wait_for_runs(1)
        started = time.perf_counter()
        cancelling.CancelExperiment(id=experiment.id)
        worker.next("aborts")
        samples.append(1000 * (time.perf_counter() - started))
        cancelling.ResumeExperiment(id=experiment.id)
    return np.percentile(samples, 99)


async def hold_a_run(endpoint, number, until):
    """On its own connection. Return whether the run's first claim was still good at the end."""
    options = [("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(endpoint.address, options) as channel:
        call = leases_pb2_grpc.LeaseServiceStub(channel).Work(metadata=endpoint.metadata)
        await call.write(
            leases_pb2.WorkerFrame(hello={"worker_id": f"w{number}", "subjects": [SUBJECT]})
        )
        interval = (await call.read()).welcome.heartbeat_interval.ToSeconds()
        await call.write(leases_pb2.WorkerFrame(claim={"credit": 1}))
        while not (runs := (await call.read()).assign.runs):
            pass
        while time.monotonic() < until:
            await call.write(leases_pb2.WorkerFrame(heartbeat={"claims": [runs[0].claim]}))
            await asyncio.sleep(interval)
        await call.write(leases_pb2.WorkerFrame(complete={"results": [result(runs[0])]}))
        return runs[0].claim.attempt == 1 and bool((await call.read()).ack.stored)


def workers_that_keep_their_lease(api, count):
    """A spare worker waits meanwhile, and would be handed any run whose lease had ended."""
    api.experiment(count)

    async def all_of_them():
        until = time.monotonic() + HOLD_SECONDS
        holding = asyncio.gather(*(hold_a_run(api.endpoint, n, until) for n in range(count)))
        await asyncio.sleep(25)
        spare = await asyncio.to_thread(api.worker, "spare")
        spare.keep_alive().send(claim={"credit": count})
        return sum(await holding)

    return asyncio.run(all_of_them())


def measure(postgres, workers):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8 * workers),) * 2)
    print("\n| | SQLite | PostgreSQL |\n|---|---|---|")

    def row(title, figure):
        cells = []
        for url in (None, postgres.new_database()):
            with servers(url, 1) as (api,):
                cells.append(figure(api))
        print(f"| {title} | {' | '.join(cells)} |", flush=True)

    row(
        f"A killed worker's runs have all started elsewhere, worst of {KILLS}",
        lambda api: (
            f"{max(seconds_until_a_killed_workers_runs_move(api) for _ in range(KILLS)):.1f} s"
        ),
    )
    row(f"Abort, 99th percentile of {ABORTS}", lambda api: f"{abort_milliseconds(api, api):.0f} ms")
    with servers(postgres.new_database(), 2) as pair:
        print(f"| The same across two replicas | | {abort_milliseconds(*pair):.0f} ms |")
    row(
        f"Of {workers:,} workers, those that kept their run for {HOLD_SECONDS} s",
        lambda api: f"{workers_that_keep_their_lease(api, workers):,}",
    )
