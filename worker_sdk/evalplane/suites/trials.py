"""A trial is a run: the agent builds in a fresh workspace, and the checks score what is there."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from evalplane.suites.agents import Agent
from evalplane.suites.app.folders import remove_tree
from evalplane.suites.checking import CheckResult, run_checks
from evalplane.suites.conversation import (
    DEFAULT_AGENT_SECONDS,
    Conversation,
    Ending,
    converse,
    time_limit,
)
from evalplane.suites.sandbox import Sandbox
from evalplane.suites.sessions.session import Effort, Setting
from evalplane.suites.tasks import Task
from evalplane.worker import InfrastructureError, Result, Run, Score, Usage

SCORE = "score"


def item_input(task: Task) -> dict[str, Any]:
    return {"task": task.name, "prompts": list(task.prompts)}


class RunFunction:
    """A worker's run function for these tasks. `timeout` is the agent's, in seconds."""

    def __init__(
        self,
        tasks: Iterable[Task],
        agent: Agent,
        *,
        sandbox: Sandbox | None = None,
        timeout: float = DEFAULT_AGENT_SECONDS,
    ) -> None:
        self._tasks = list(tasks)
        self._agent = agent
        self._sandbox = sandbox or Sandbox()
        self._timeout = timeout
        self._sandbox.require()

    def __call__(self, run: Run) -> Result:
        task = next((task for task in self._tasks if item_input(task) == run.item.input), None)
        if task is None:
            raise InfrastructureError(
                "this worker's suite has no task with the item's name and prompts; "
                "update the worker, or run `evalplane suite import` again"
            )
        try:
            with _workspace_for(task) as workspace:
                conversation = self._build(task, workspace, run)
                run.signal.raise_if_aborted()
                checks = run_checks(task, workspace, self._sandbox, signal=run.signal)
        except OSError as error:  # such as a full disk; the agent's own errors never get here
            raise InfrastructureError(f"the trial could not be run: {error}") from error
        return _result(task, conversation, checks)

    def _build(self, task: Task, workspace: Path, run: Run) -> Conversation:
        hidden = list({each.folder for each in self._tasks if each.folder})
        with time_limit(self._timeout, run.signal) as signal:
            setting = Setting(
                workspace, run.version.content, self._sandbox, signal, hidden, task.name, run.trial
            )
            return converse(self._agent, setting, task.prompts)


@contextlib.contextmanager
def _workspace_for(task: Task) -> Iterator[Path]:
    workspace = Path(tempfile.mkdtemp(prefix="evalplane-workspace-"))
    try:
        for name, text in task.files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text, encoding="utf-8")
        yield workspace
    finally:
        remove_tree(workspace)


def _result(task: Task, conversation: Conversation, checks: Sequence[CheckResult]) -> Result:
    """Only a raised error is tried again, and only an outage is raised."""
    passed = sum(check.passed for check in checks)
    if conversation.ending is Ending.INFRASTRUCTURE_ERROR and passed < len(checks):
        assert conversation.error
        raise conversation.error
    ran_out = conversation.ending in (Ending.OUT_OF_TURNS, Ending.OUT_OF_TIME)
    score = (0 if ran_out else passed / len(checks)) if checks else None
    effort = Effort.total(conversation.turns)
    return Result(
        output=conversation.record(),
        scores={SCORE: score}
        | {f"{task.name}/{check.name}": Score(check.passed, check.evidence) for check in checks},
        usage=Usage(effort.input_tokens, effort.output_tokens, effort.cost_usd),
    )
