"""One pass: start a cluster, work under faults, let it settle, and check what happened."""

import asyncio
import contextlib
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.robustness import checker, final_state, history
from tests.robustness.cluster import Cluster
from tests.robustness.faults import Fault, Injector
from tests.robustness.workload import Workload

START_SECONDS = 90


@dataclass(frozen=True)
class Settings:
    """Faults and work go on until both counts are reached."""

    database: str
    seed: int
    faults: int
    runs: int
    time_limit: float
    languages: tuple[str, ...] = ("python", "typescript") * 2
    flaw: str | None = None
    keep_logs: Path | None = None


@dataclass
class Outcome:
    history: history.History
    state: final_state.FinalState
    orders: checker.Orders
    kinds: list[str]
    faults: list[Fault]
    seconds: float
    breaches: dict[str, list[str]]


async def run(settings):
    with tempfile.TemporaryDirectory(prefix="evalplane-robustness-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # noqa: ASYNC240 - PostgreSQL may run as another user
        cluster = Cluster(folder)
        try:
            with cluster:
                return await _run_on(cluster, settings)
        finally:
            if settings.keep_logs:
                shutil.copytree(cluster.logs, settings.keep_logs, dirs_exist_ok=True)


async def _run_on(cluster, settings):
    async with contextlib.AsyncExitStack() as stack:
        async with asyncio.timeout(START_SECONDS):
            await cluster.start_storage(settings.database, settings.runs)
            await cluster.start_servers(settings.flaw)
            workload = Workload(cluster.endpoints, settings.seed)
            stack.push_async_callback(workload.close)
            await workload.prepare()
            await cluster.start_workers(settings.languages)
        injector, started_at = Injector(cluster, settings.seed), time.monotonic()
        ended_in_time = await _work_under_faults(workload, injector, settings)
        seconds = time.monotonic() - started_at

    mishaps = [] if ended_in_time else [f"the pass did not end in {settings.time_limit:g} s"]
    for supervisor in cluster.workers + cluster.servers:
        supervisor.stop()
        mishaps += supervisor.mishaps
    if cluster.postgres:
        await asyncio.wait_for(cluster.postgres.ready(), START_SECONDS)
    state = await final_state.read(cluster.database_url, cluster.data_dir)
    seen = history.read(cluster.logs)
    breaches = checker.check(seen, state, workload.orders)
    for name, found in (("processes_last", mishaps), ("calls_fail_cleanly", workload.surprises)):
        if found:
            breaches[name] = found
    kinds = [kind.name for kind in injector.kinds]
    return Outcome(seen, state, workload.orders, kinds, injector.injected, seconds, breaches)


async def _work_under_faults(workload, injector, settings):
    def is_enough():
        return len(injector.injected) >= settings.faults and workload.finished_runs >= settings.runs

    # A long pass has larger experiments, so that workers seldom idle while the last runs end.
    trials = min(1 + settings.runs // 50_000, 4)
    try:
        async with asyncio.timeout(settings.time_limit), asyncio.TaskGroup() as both:
            both.create_task(workload.run(is_enough, trials))
            both.create_task(injector.run(is_enough))
    except TimeoutError:
        return False
    return True
