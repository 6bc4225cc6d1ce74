"""Starts programs in the sandbox that the user chose."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalplane.errors import EvalplaneError
from evalplane.suites.sandbox import bubblewrap
from evalplane.suites.sandbox.output import Output
from evalplane.suites.sandbox.profile import STRICT, Profile, absolute
from evalplane.worker.abort import AbortSignal
from evalplane.worker.failures import InfrastructureError

_WARDEN = Path(__file__).with_name("warden.py")
_PROBE_SECONDS = 60


class SandboxUnavailable(EvalplaneError, InfrastructureError):
    status = "FAILED_PRECONDITION"


@dataclass(frozen=True)
class Finished:
    returncode: int
    """128 plus the number of the signal, if one killed the program."""
    output: str
    """Standard output and standard error, as they came."""
    timed_out: bool


class _Warded(subprocess.Popen[Any]):
    def kill(self) -> None:
        # The warden must live to send SIGKILL to all the others.
        self.terminate()


class Sandbox:
    """Bubblewrap; or `command`, to which the program is appended; or, if `unsafe`, nothing."""

    def __init__(self, command: str | Sequence[str] | None = None, unsafe: bool = False) -> None:
        self.command = shlex.split(command) if isinstance(command, str) else list(command or ())
        self.unsafe = unsafe
        self._works = False

    def require(self) -> None:
        """Raise `SandboxUnavailable` unless Python starts in this sandbox."""
        if self._works:
            return
        with tempfile.TemporaryDirectory(prefix="evalplane-probe-") as workspace:
            argv = [sys.executable, "-I", "-c", "print('started')"]
            probe = self._start(argv, Path(workspace), STRICT, stdin=subprocess.DEVNULL, **_MERGED)
            finished = _finish(probe, STRICT, _PROBE_SECONDS, AbortSignal())
        if finished.returncode or "started" not in finished.output.split():
            said = finished.output.strip().splitlines() or [f"exit code {finished.returncode}"]
            raise self._unavailable(said[-1][:300])
        self._works = True

    def popen(
        self, argv: Sequence[str], workspace: Path, *, profile: Profile, **popen_options: Any
    ) -> subprocess.Popen[Any]:
        """Start a program. After `kill()` and `wait()`, nothing that it started is left.

        `env` adds to the profile's variables. Time and output are the caller's to limit.
        """
        self.require()
        return self._start(argv, workspace, profile, **popen_options)

    def run(
        self,
        argv: Sequence[str],
        workspace: Path,
        *,
        profile: Profile,
        timeout: float,
        stdin: str | bytes | None = None,
        signal: AbortSignal | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Finished:
        """Run a program to its end. An abort kills it and raises `RunAborted`."""
        with tempfile.TemporaryFile() as feed:
            feed.write(stdin.encode() if isinstance(stdin, str) else stdin or b"")
            feed.seek(0)
            process = self.popen(argv, workspace, profile=profile, env=env, stdin=feed, **_MERGED)
        return _finish(process, profile, timeout, signal or AbortSignal())

    def _start(
        self, argv: Sequence[str], workspace: Path, profile: Profile, **options: Any
    ) -> subprocess.Popen[Any]:
        workspace = workspace.resolve()
        environment = _environment(workspace, profile) | dict(options.pop("env", None) or {})
        if self.command:
            environment["EVALPLANE_SANDBOX"] = _describe(workspace, profile)
        limits = (os.getpid(), profile.memory_bytes, profile.file_bytes)
        warden = [sys.executable, "-I", "-S", str(_WARDEN), *map(str, limits)]
        options = {"stdin": subprocess.DEVNULL, **options, "start_new_session": True}
        command = [*warden, *self._prefix(workspace, profile), *argv]
        return _Warded(command, cwd=workspace, env=environment, **options)

    def _prefix(self, workspace: Path, profile: Profile) -> list[str]:
        if self.command:
            words = [word.replace("{workspace}", str(workspace)) for word in self.command]
        elif self.unsafe:
            return []
        else:
            words = bubblewrap.command(workspace, profile)
        # Found now, since the program's own PATH and directory are not the user's.
        if not (program := shutil.which(words[0])):
            raise self._unavailable("it is not installed")
        return [str(Path(program).absolute()), *words[1:]]

    def _unavailable(self, cause: str) -> SandboxUnavailable:
        name = self.command[0] if self.command else "none" if self.unsafe else "bubblewrap"
        return SandboxUnavailable(
            f'the sandbox "{name}" does not work ({cause}); install bubblewrap, name a sandbox '
            "command that works, or choose to run agents' code unsafely, with no sandbox"
        )


_MERGED: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}


def _environment(workspace: Path, profile: Profile) -> dict[str, str]:
    return {
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
        "HOME": str(workspace),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        **{name: os.environ[name] for name in profile.environment if name in os.environ},
    }


def _describe(workspace: Path, profile: Profile) -> str:
    paths = {name: absolute(getattr(profile, name)) for name in ("paths", "writable", "hidden")}
    return json.dumps({"workspace": workspace, "network": profile.network, **paths}, default=str)


def _finish(
    process: subprocess.Popen[Any], profile: Profile, timeout: float, signal: AbortSignal
) -> Finished:
    def stop(_: object) -> None:
        process.kill()

    assert process.stdout
    output = Output(process.stdout, profile.output_bytes)
    signal.add_callback(stop)
    timed_out = False
    try:
        process.wait(timeout)
    except subprocess.TimeoutExpired:
        timed_out = True
    finally:
        signal.remove_callback(stop)
        process.kill()
        process.wait()
    signal.raise_if_aborted()
    return Finished(process.returncode, output.text(), timed_out)
