"""The faults, and their schedule. They overlap, but a process suffers one at a time."""

import asyncio
import contextlib
import functools
import itertools
import random
import signal
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tests.robustness import disk
from tests.robustness.cluster import LEASE_SECONDS
from tests.robustness.proxy import REPLIES, REQUESTS

FAULTS_PER_SECOND = 3.2
# Past the 10 s for which PostgreSQL lets a silent server keep its locks.
LONGEST_SECONDS = 12


class Kind(NamedTuple):
    name: str
    weight: float
    targets: list
    inject: Callable[[object, float], Awaitable[None]]  # takes a target and a duration
    can_strike: Callable[[object], bool]


class Fault(NamedTuple):
    at: float
    kind: str


class Injector:
    def __init__(self, cluster, seed):
        self.injected = []
        self._cluster = cluster
        self._random = random.Random(seed)
        self._busy = set()
        self.kinds = [kind for kind in self._kinds() if kind.targets]

    async def run(self, is_enough):
        """Return when the last fault has healed."""
        async with asyncio.TaskGroup() as faults:
            for kind, target, seconds, pause in self._schedule():
                await asyncio.sleep(pause)
                if is_enough():
                    return
                if kind.can_strike(target):
                    self.injected.append(Fault(time.monotonic(), kind.name))
                    faults.create_task(kind.inject(target, seconds))

    def _schedule(self):
        """Every kind comes once at the start, so that a short pass meets the rare ones too."""
        draw, weights = self._random, [kind.weight for kind in self.kinds]
        opening = draw.sample(self.kinds, len(self.kinds))
        weighted = (draw.choices(self.kinds, weights)[0] for _ in itertools.count())
        for kind in itertools.chain(opening, weighted):
            spans = [(0.05, 0.8), (LEASE_SECONDS, 2 * LEASE_SECONDS), (10, LONGEST_SECONDS)]
            seconds = draw.uniform(*draw.choices(spans, [80, 19.5, 0.5])[0])
            yield kind, draw.choice(kind.targets), seconds, draw.expovariate(FAULTS_PER_SECOND)

    def _kinds(self):
        cluster = self._cluster
        workers, servers = cluster.workers, cluster.servers
        postgres = [cluster.postgres] if cluster.postgres else []

        def restart(how):
            return lambda target, _: self._restart(target, how)

        for name, weight, targets, inject in (
            ("kill -9 a worker", 7, workers, restart(signal.SIGKILL)),
            ("freeze a worker", 16, workers, self._freeze),
            ("kill -9 a server", 1.5, servers, restart(signal.SIGKILL)),
            ("freeze a server", 3, servers, self._freeze),
            ("SIGTERM each server in turn", 0.8, servers, self._rolling_restart),
            ("restart PostgreSQL, fast", 1, postgres, restart(signal.SIGINT)),
            ("restart PostgreSQL, immediate", 1, postgres, restart(signal.SIGQUIT)),
        ):
            yield Kind(name, weight, targets, inject, self._is_well)
        for path, weights, proxies in (
            ("worker to server", (24, 14, 18), cluster.worker_proxies),
            ("server to database", (6, 3, 5), cluster.database_proxies),
        ):
            faults = {"cut": _cut, "stall": self._stall, "delay": self._delay}
            for (verb, inject), weight in zip(faults.items(), weights, strict=True):
                can_strike = functools.partial(self._is_open_to, verb)
                yield Kind(f"{verb} {path}", weight, proxies, inject, can_strike)
        if cluster.has_tmpfs:
            yield Kind("fill the disk (a tmpfs)", 2, [cluster.disk], self._fill, self._is_free)
        elif not postgres:
            yield Kind("fill the disk (a file size limit)", 2, servers, self._limit, self._is_well)

    def _is_free(self, target):
        return target not in self._busy

    def _is_well(self, supervisor):
        return supervisor.is_ready and self._is_free(supervisor)

    def _is_open_to(self, verb, proxy):
        return proxy.is_in_use and self._is_free((verb, proxy))

    @contextlib.contextmanager
    def _occupying(self, target):
        self._busy.add(target)
        try:
            yield
        finally:
            self._busy.discard(target)

    async def _restart(self, supervisor, how):
        with self._occupying(supervisor):
            await supervisor.restart(how)

    async def _rolling_restart(self, first, _):
        for server in sorted(self._cluster.servers, key=lambda server: server is not first):
            if self._is_well(server):
                await self._restart(server, signal.SIGTERM)

    async def _freeze(self, supervisor, seconds):
        with self._occupying(supervisor):
            supervisor.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(seconds)
            supervisor.process.send_signal(signal.SIGCONT)

    async def _stall(self, proxy, seconds):
        with self._occupying(("stall", proxy)):
            proxy.stall(random.Random(seconds).choice([[REQUESTS], [REPLIES], [REQUESTS, REPLIES]]))
            await asyncio.sleep(seconds)
            proxy.flow()

    async def _delay(self, proxy, seconds):
        with self._occupying(("delay", proxy)):
            proxy.delay = seconds / 20
            await asyncio.sleep(seconds)
            proxy.delay = 0

    async def _fill(self, mount_point, seconds):
        # A database overwrites its log for a while before it needs more room.
        with self._occupying(mount_point), disk.filled(mount_point):
            await asyncio.sleep(1 + seconds)

    async def _limit(self, server, seconds):
        with self._occupying(server), disk.writes_refused(server.process):
            await asyncio.sleep(seconds)


async def _cut(proxy, _):
    proxy.cut()
