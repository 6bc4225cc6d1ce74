"""Calls to one process of an app. Nothing that the process sends is trusted."""

import contextlib
import itertools
import json
import math
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any

from evalplane.suites.app.errors import AppError, AppGone, Refused
from evalplane.suites.sandbox import Profile, Sandbox
from evalplane.suites.sandbox.output import Output

STORAGE = ".storage"
REPLY_BYTES = 1024 * 1024
_PRINTED_BYTES = 2_000
_ERROR_CHARACTERS = 1_000
_HOST = Path(__file__).with_name("host.py").read_text()

Observer = Callable[[str, Mapping[str, Any], Future[Any]], None]


class Handle:
    """Once its process is gone, every call fails with `AppGone`, those under way too."""

    def __init__(self, folder: Path, sandbox: Sandbox, profile: Profile, observe: Observer) -> None:
        argv = [sys.executable, "-I", "-B", "-u", "-c", _HOST, str(folder / STORAGE)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = sandbox.popen(argv, folder, profile=profile, **pipes)
        assert self._process.stdin
        assert self._process.stderr
        self._requests = self._process.stdin
        self._observe = observe
        self._numbers = itertools.count()
        self._pending: dict[int, Future[Any]] = {}
        self._gone: str | None = None
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self.printed = Output(self._process.stderr, _PRINTED_BYTES)
        self.started = False
        self.sandbox_failed = False
        """The process ended by itself before any of the app's code could run."""
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], daemon=True)
        self._reader.start()

    def call(self, method: str, /, **arguments: Any) -> Any:
        return self.send(method, [arguments])[0].result()

    def send(self, method: str, each: Sequence[Mapping[str, Any]]) -> list[Future[Any]]:
        """Begin a call for each set of arguments. All begin before any resumes from an await."""
        calls = [(next(self._numbers), method, dict(arguments)) for arguments in each]
        line = json.dumps(calls, allow_nan=False).encode() + b"\n"
        futures: list[Future[Any]] = [Future() for _ in calls]
        with self._lock:
            for (number, _, arguments), future in zip(calls, futures, strict=True):
                self._observe(method, arguments, future)
                if self._gone:
                    future.set_exception(AppGone(self._gone))
                else:
                    self._pending[number] = future
        # If the process is gone, the reader fails these calls.
        with self._writing, contextlib.suppress(OSError, ValueError):
            self._requests.write(line)
            self._requests.flush()
        return futures

    def kill(self, reason: str) -> None:
        """Send SIGKILL, and return when the process is gone."""
        with self._lock:
            self._gone = self._gone or reason
        self._process.kill()
        self._process.wait()
        self._fail_pending(reason)

    def _read(self, replies: IO[bytes]) -> None:
        reason = None
        with replies:
            self.started = replies.readline(1) == b"\n"
            try:
                while self.started and (line := replies.readline(REPLY_BYTES + 1)):
                    self._settle(line)
            except (ValueError, TypeError, LookupError, RecursionError):
                reason = f"the app sent a reply that is malformed or over {REPLY_BYTES:,} bytes"
        self._process.kill()
        self._process.wait()
        with self._writing, contextlib.suppress(OSError):
            self._requests.close()
        self.sandbox_failed = not self.started and not self._gone
        last_words = self.printed.text().strip().rpartition("\n")[2]
        self._fail_pending(reason or f"the app's process ended: {last_words or 'it said nothing'}")

    def _settle(self, line: bytes) -> None:
        number, outcome, value = json.loads(line, parse_float=_finite, parse_constant=_finite)
        error = {"returned": None, "refused": Refused, "raised": AppError}[outcome]
        with self._lock:
            future = self._pending.pop(number)
        if error:
            future.set_exception(error(value[:_ERROR_CHARACTERS] if isinstance(value, str) else ""))
        else:
            future.set_result(value)

    def _fail_pending(self, reason: str) -> None:
        with self._lock:
            self._gone = self._gone or reason
            pending, self._pending = self._pending, {}
        for future in pending.values():
            future.set_exception(AppGone(self._gone))


def _finite(text: str) -> float:
    # NaN would slip past a check that looks for a value out of range.
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number
