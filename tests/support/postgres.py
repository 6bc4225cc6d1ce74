"""A throwaway PostgreSQL on loopback, for tests and benchmarks."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

# PostgreSQL will not run as root. Popen's `user=` would fork, which is unsafe beside gRPC.
AS_NOBODY = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []


def find_programs():
    """The directory of PostgreSQL's server programs, or None. Debian keeps it off PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    if not shutil.which("pg_config"):
        return None
    answer = subprocess.run(["pg_config", "--bindir"], capture_output=True, text=True)
    directory = Path(answer.stdout.strip())
    return directory if (directory / "initdb").exists() else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, directory):
        self._programs = find_programs()
        self._directory = directory
        self._numbers = itertools.count(1)
        self.port = free_port()

    def create(self):
        if os.geteuid() == 0:
            shutil.chown(self._directory, "nobody")
        self._run("initdb", "-D", "data", "-U", "evalplane", "-A", "trust", "-E", "UTF8", "-N")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def new_database(self):
        name = f"db{next(self._numbers)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "evalplane", name)
        return f"postgresql://evalplane@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [*AS_NOBODY, self._programs / program, *arguments],
            cwd=self._directory,
            stdout=subprocess.DEVNULL,
            check=True,
        )


@contextlib.contextmanager
def throwaway_postgres():
    with tempfile.TemporaryDirectory(prefix="evalplane-postgres-") as directory:
        postgres = Postgres(directory)
        postgres.create()
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
