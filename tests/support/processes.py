"""Real evalplane processes."""

import os
import signal
import subprocess
import sys

from evalplane.connection import Endpoint
from evalplane.data_dir import DataDir
from tests.support.postgres import free_port

EVALPLANE = [sys.executable, "-m", "evalplane"]


def environment_for(endpoint):
    return os.environ | {
        "EVALPLANE_ADDRESS": endpoint.address,
        "EVALPLANE_API_KEY": endpoint.api_key,
    }


class ServerProcess:
    """`evalplane serve` on a port that stays the same across restarts."""

    def __init__(self, data_dir, database_url, *options):
        self._data_dir = DataDir(data_dir)
        self._address = f"127.0.0.1:{free_port()}"
        self._command = [*EVALPLANE, "serve", "--json", "--data-dir", data_dir, *options]
        self._command += ["--listen", self._address]
        if database_url:
            self._command += ["--database", database_url]
        self.process = None

    @property
    def endpoint(self):
        return Endpoint(self._address, self._data_dir.admin_key_file.read_text().strip())

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline(), "the server ended before it listened"
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.communicate(timeout=30)
        return self.process.returncode

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.kill()
