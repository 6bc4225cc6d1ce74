"""Judges the app in a workspace by a task's checks."""

import os
import re
import threading
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from evalplane.free_text import storable
from evalplane.suites.app import App
from evalplane.suites.sandbox import STRICT, Sandbox, SandboxUnavailable
from evalplane.suites.tasks import Check, Task
from evalplane.worker.abort import AbortSignal

_REASON_CHARACTERS = 1_500
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


@dataclass(frozen=True)
class CheckResult:
    name: str
    passed: bool
    evidence: str = ""
    """Why the check failed, on the first line; then the last calls and what the app printed."""


def run_checks(
    task: Task, workspace: Path, sandbox: Sandbox, *, signal: AbortSignal | None = None
) -> list[CheckResult]:
    """Run each check on a fresh copy of the workspace, in which nothing may be running.

    Raises `InfrastructureError` if the sandbox is broken, and `RunAborted` on the signal.
    """
    sandbox.require()
    entry = workspace / "app.py"
    # Path's own methods raise in a folder that the agent has locked.
    if os.path.islink(entry) or not os.path.isfile(entry):  # noqa: PTH113, PTH114
        evidence = "the workspace has no app.py that is a plain file"
        return [CheckResult(check.name, False, evidence) for check in task.checks]
    profile = replace(STRICT, hidden=[task.folder] if task.folder else [])
    signal = signal or AbortSignal()
    return [_run(check, App(sandbox, workspace, profile), signal) for check in task.checks]


def _run(check: Check, app: App, signal: AbortSignal) -> CheckResult:
    with app:
        failure = _failure(check, app, signal)
        calls = app.transcript.lines()
    signal.raise_if_aborted()
    if cause := app.sandbox_failure():
        raise SandboxUnavailable(f"the sandbox did not start the app: {cause}")
    if failure is None:
        return CheckResult(check.name, True)
    lines = [failure[:_REASON_CHARACTERS]]
    if calls:
        lines += ["last calls:", *(f"  {call}" for call in calls)]
    if printed := app.printed().strip():
        lines += ["the app printed:", printed]
    return CheckResult(check.name, False, _CONTROL_CHARACTERS.sub("?", storable("\n".join(lines))))


def _failure(check: Check, app: App, signal: AbortSignal) -> str | None:
    """Why the check failed. It gets a thread, which can be left behind if it hangs."""
    ended = threading.Event()
    errors: list[BaseException] = []

    def attempt() -> None:
        try:
            if check.function(app) is False:
                raise AssertionError("the check returned False")
        except BaseException as error:
            errors.append(error)
        ended.set()

    def stop_waiting(_: object) -> None:
        ended.set()

    signal.add_callback(stop_waiting)
    threading.Thread(target=attempt, daemon=True).start()
    in_time = ended.wait(check.timeout)
    signal.remove_callback(stop_waiting)
    if not in_time and app.is_starting():
        raise SandboxUnavailable(
            f"the sandbox was still starting the app after {check.timeout:g} s"
        )
    if not in_time:
        return f"timed out after {check.timeout:g} s"
    return _describe(errors[0]) if errors else None


def _describe(error: BaseException) -> str:
    headline = traceback.format_exception_only(error)[0].strip()
    headline = headline.removeprefix("evalplane.suites.app.errors.")
    frames = traceback.extract_tb(error.__traceback__)[1:]
    if not frames:
        return headline
    frame = [each for each in frames if each.filename == frames[0].filename][-1]
    return f"{headline} at {Path(frame.filename).name}:{frame.lineno}: {frame.line}"
