"""The tools with which a model builds an app. Their docstrings are what the model reads."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from evalplane.free_text import quoted
from evalplane.suites.sandbox import STRICT
from evalplane.suites.sessions.session import Setting

_RUN_SECONDS = 30
_MOST_CHARACTERS = 100_000
_MOST_FILES = 500


def workspace_tools(setting: Setting) -> list[Callable[..., str]]:
    workspace = setting.workspace.resolve()

    def confined(path: str) -> Path:
        # Nothing can swap a link in after this: tools take turns, and no process outlives one.
        target = (workspace / path).resolve()
        if not target.is_relative_to(workspace):
            raise PermissionError(f"{quoted(path)} is outside the workspace")
        # Opening a pipe would block for ever.
        if target.exists() and not target.is_file():
            raise OSError(f"{quoted(path)} is not a regular file")
        return target

    def list_files() -> str:
        """List the files in the workspace."""
        paths = (
            str(Path(folder, name).relative_to(workspace))
            for folder, _, names in os.walk(workspace)
            for name in names
        )
        return "\n".join(sorted(islice(paths, _MOST_FILES))) or "The workspace is empty."

    def read_file(path: str) -> str:
        """Read a text file. The path is relative to the workspace."""
        with confined(path).open(encoding="utf-8", errors="replace") as file:
            return _cut(file.read(_MOST_CHARACTERS + 1))

    def write_file(path: str, content: str) -> str:
        """Create or replace a text file. The path is relative to the workspace."""
        target = confined(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(content, encoding="utf-8")
        return f"Wrote {path}."

    def run_python(code: str) -> str:
        """Run Python code in the workspace, with no network, and return what it printed."""
        finished = setting.sandbox.run(
            [sys.executable, "-"],
            workspace,
            profile=replace(STRICT, hidden=setting.hidden),
            timeout=_RUN_SECONDS,
            stdin=code,
            signal=setting.signal,
        )
        timed_out = f"stopped after {_RUN_SECONDS} s"
        ending = timed_out if finished.timed_out else f"exit code {finished.returncode}"
        return f"{_cut(finished.output)}\n[{ending}]"

    return [list_files, read_file, write_file, run_python]


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "\n[cut here]"
