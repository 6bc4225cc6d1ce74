"""The processes under test, and the proxies between them."""

import asyncio
import collections
import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

from evalplane.connection import Endpoint
from evalplane.data_dir import DataDir
from tests.robustness import disk
from tests.robustness.proxy import Proxy
from tests.robustness.supervisor import Supervisor
from tests.support.postgres import AS_NOBODY, Postgres, find_programs
from tests.support.processes import EVALPLANE, environment_for

ROOT = Path(__file__).parents[2]
TYPESCRIPT_WORKER = ROOT / "examples" / "typescript_worker" / "dist" / "worker.js"

REPLICAS = 3
LEASE_SECONDS = 2
CONCURRENCY = 96
SUBJECTS = ("harness:direct", "harness:thrifty", "harness:generous")

_WORKERS = {
    "python": [sys.executable, "-m", "tests.robustness.python_worker"],
    "typescript": ["node", Path(__file__).with_name("typescript_worker.mjs")],
}


def server_command(flaw):
    return [sys.executable, "-m", "tests.robustness.flawed_server", flaw] if flaw else EVALPLANE


class Cluster(contextlib.ExitStack):
    """Leaving it stops every process, and unmounts the disk."""

    def __init__(self, folder):
        super().__init__()
        self.logs, self.disk = folder / "logs", folder / "disk"
        self.data_dir = self.disk / "evalplane"
        self.postgres = self.database_url = None
        self.servers, self.workers, self.database_proxies, self.worker_proxies = [], [], [], []
        self._ports = []

    @property
    def endpoints(self):
        key = DataDir(self.data_dir).admin_key_file.read_text().strip()
        return [Endpoint(f"127.0.0.1:{port}", key) for port in self._ports]

    async def start_storage(self, database, runs):
        self.logs.mkdir()
        self.disk.mkdir()
        self.has_tmpfs = self.enter_context(
            disk.tmpfs(self.disk, 256 * disk.MEBIBYTE + 3000 * runs)
        )
        if database == "sqlite":
            return
        home = self.disk / "postgres"
        home.mkdir()
        Postgres(home).create()
        port = self._reserve_port()
        command = [*AS_NOBODY, find_programs() / "postgres", "-D", "data", "-p", str(port)]
        command += ["-h", "127.0.0.1", "-k", "", "-c", "max_wal_size=64MB"]
        self.postgres = self._supervise(
            "postgres",
            lambda _: command,
            "ready to accept connections",
            stop_signal=signal.SIGQUIT,
            cwd=home,
        )
        self._postgres_port, self.database_url = port, _url(f"127.0.0.1:{port}")
        await self.postgres.ready()

    async def start_servers(self, flaw):
        for number in range(1, 1 + (REPLICAS if self.postgres else 1)):
            self._ports.append(self._reserve_port())
            command = [*server_command(flaw), "serve", "--data-dir", self.data_dir]
            command += ["--listen", f"127.0.0.1:{self._ports[-1]}", "--lease", f"{LEASE_SECONDS}s"]
            if self.postgres:
                proxy = self._proxy(self.database_proxies)
                command += ["--database", _url(await proxy.address_for(self._postgres_port))]
            server = self._supervise(
                f"server{number}",
                lambda _, command=command: command,
                "Listening on",
                cwd=ROOT,
                env=os.environ | {"EVALPLANE_DATABASE": ""},
            )
            self.servers.append(server)
        await asyncio.gather(*(server.ready() for server in self.servers))

    async def start_workers(self, languages):
        for number, language in enumerate(languages, 1):
            proxy = self._proxy(self.worker_proxies)
            addresses = collections.deque([await proxy.address_for(port) for port in self._ports])
            addresses.rotate(number)
            endpoint = Endpoint(",".join(addresses), self.endpoints[0].api_key)

            def command(name, program=_WORKERS[language]):
                return [*program, self.logs / f"{name}.frames", str(CONCURRENCY), *SUBJECTS]

            worker = self._supervise(
                f"{language}{number}", command, "started", cwd=ROOT, env=environment_for(endpoint)
            )
            self.workers.append(worker)
        await asyncio.gather(*(worker.ready() for worker in self.workers))

    def _reserve_port(self):
        """Bound but not listening, so that no stranger is given it while its server restarts."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def _supervise(self, name, command, ready_text, **options):
        supervisor = Supervisor(name, command, ready_text, self.logs, **options)
        supervisor.start()
        self.callback(supervisor.stop)
        return supervisor

    def _proxy(self, among):
        proxy = Proxy()
        among.append(proxy)
        self.callback(proxy.close)
        return proxy


def _url(address):
    return f"postgresql://evalplane@{address}/postgres"
