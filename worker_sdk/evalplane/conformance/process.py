"""The command under test, with whatever it starts."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence

from evalplane.connection import Endpoint

_KEPT_BYTES = 4096
_KEPT_LINES = 10
# Leads the process group, and kills it when its stdin closes, however this process ends.
_WARDEN = ("/bin/sh", "-c", "trap '' TERM; read _; kill -s KILL 0")


class WorkerProcess:
    def __init__(self, command: Sequence[str], endpoint: Endpoint) -> None:
        server = {"EVALPLANE_ADDRESS": endpoint.address, "EVALPLANE_API_KEY": endpoint.api_key}
        with contextlib.ExitStack() as cleanup:
            self._printed = cleanup.enter_context(tempfile.TemporaryFile("a+b"))
            self._warden = cleanup.enter_context(
                subprocess.Popen(_WARDEN, stdin=subprocess.PIPE, process_group=0)
            )
            self._process = subprocess.Popen(
                command,
                env=os.environ | server,
                stdin=subprocess.DEVNULL,
                stdout=self._printed,
                stderr=subprocess.STDOUT,
                process_group=self._warden.pid,
            )
            self._cleanup = cleanup.pop_all()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def last_lines(self) -> list[str]:
        self._printed.seek(max(0, os.fstat(self._printed.fileno()).st_size - _KEPT_BYTES))
        return self._printed.read(_KEPT_BYTES).decode(errors="replace").splitlines()[-_KEPT_LINES:]

    def send_signal(self, number: signal.Signals) -> None:
        """To the whole group, since the command may be a launcher such as `npm start`."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._warden.pid, number)

    def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        self._process.kill()  # in case it has left the group
        self._process.wait()
        self._cleanup.close()
