"""An app and its storage, across restarts."""

import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

from evalplane.suites.app.errors import AppGone, Refused
from evalplane.suites.app.folders import copy_plain_files, remove_tree
from evalplane.suites.app.handle import Handle
from evalplane.suites.app.transcript import Transcript
from evalplane.suites.sandbox import STRICT, Profile, Sandbox, SandboxUnavailable


class App:
    """Runs a private copy of a workspace's app.py, with empty storage, from the first call on."""

    def __init__(
        self, sandbox: Sandbox, workspace: Path | None = None, profile: Profile = STRICT
    ) -> None:
        self._sandbox, self._profile = sandbox, profile
        self._folder = Path(tempfile.mkdtemp(prefix="evalplane-app-")).resolve()
        if workspace:
            try:
                copy_plain_files(workspace, self._folder)
            except OSError:
                remove_tree(self._folder)
                raise
        self._lock = threading.RLock()
        self._handles: list[Handle] = []
        self._current: Handle | None = None
        self._closed = False
        self._launch_error: str | None = None
        self.transcript = Transcript()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, /, **arguments: Any) -> Any:
        """Return what the method returns, or raise `AppError`."""
        return self.handle().call(method, **arguments)

    def refuses(self, method: str, /, **arguments: Any) -> bool:
        """Whether the method raises ValueError. Any other failure is raised."""
        try:
            self.call(method, **arguments)
        except Refused:
            return True
        return False

    def send(self, method: str, each: Sequence[Mapping[str, Any]]) -> list[Future[Any]]:
        """Begin a call for each set of arguments, all at once, and do not wait for them."""
        return self.handle().send(method, each)

    def handle(self) -> Handle:
        """The current process. An app that dies stays dead until `restart`."""
        with self._lock:
            self._require_open()
            if self._current is None:
                observe = self.transcript.add_call
                try:
                    self._current = Handle(self._folder, self._sandbox, self._profile, observe)
                except (OSError, SandboxUnavailable) as error:
                    self._launch_error = str(error)
                    raise
                self._handles.append(self._current)
            return self._current

    def restart(self) -> None:
        """Kill the app with no warning. Its storage survives; its memory and handles do not."""
        with self._lock:
            self._require_open()
            self._kill("the app was restarted")
            self.transcript.add_event("restart")

    def seed(self, source: str) -> None:
        """Restart with `source` as app.py."""
        with self._lock:
            self.restart()
            file = self._folder / "app.py"
            file.unlink(missing_ok=True)  # the old app may have left a link here
            file.write_text(source, encoding="utf-8")

    def close(self) -> None:
        """Kill the app and delete its storage. Safe while another thread is in a call."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._kill("the app was closed")
                remove_tree(self._folder)

    def is_starting(self) -> bool:
        """Whether the sandbox has yet to bring up the first process."""
        return len(self._handles) == 1 and bool(self._current and not self._current.started)

    def sandbox_failure(self) -> str | None:
        """Why the app never got to run, if that was no fault of its own. For after `close`."""
        # Only the first start counts: after it, the app may have spoiled its own folder.
        if not self._handles:
            return self._launch_error
        if self._handles[0].sandbox_failed:
            return self._handles[0].printed.text().strip() or "it said nothing"
        return None

    def printed(self) -> str:
        """The start and the end of what the last process printed. For after `close`."""
        return self._handles[-1].printed.text() if self._handles else ""

    def _require_open(self) -> None:
        if self._closed:
            raise AppGone("the app was closed")

    def _kill(self, reason: str) -> None:
        if self._current:
            self._current.kill(reason)
            self._current = None
