"""What a command line chooses: the tasks, and the agent with its version's content."""

import hashlib
import inspect
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from evalplane.cli.files import name_of, read_json
from evalplane.cli.user_code import load_function, running_user_code
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.suites import agents
from evalplane.suites.sandbox import Sandbox
from evalplane.suites.sessions.session import Setting
from evalplane.suites.tasks import Task, discover
from evalplane.worker import AbortSignal

_COMMAND = "command:"


def choose_tasks(directory: Path, tier: str | None = None, names: Sequence[str] = ()) -> list[Task]:
    with running_user_code():
        tasks = sorted(discover(directory), key=lambda task: task.name)
    known = [task.name for task in tasks]
    for name in names:
        if name not in known:
            raise InvalidInput(
                f"{directory} has no task {quoted(name)}; its tasks are {', '.join(known)}"
            )
    chosen = [task for task in tasks if task.name in (names or known) and tier in (None, task.tier)]
    if not chosen:
        raise InvalidInput(f"no chosen task of {directory} is {tier}, so there is nothing to run")
    return chosen


def digest(task: Task) -> str:
    """Changes with the task's definition, and not with the place of its folder."""
    files = {inspect.getsourcefile(inspect.unwrap(check.function)) for check in task.checks}
    sources = sorted(Path(file).read_bytes() for file in files if file)
    definition = (list(task.prompts), dict(task.files), task.tier, sources)
    return hashlib.sha256(repr(definition).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class AgentChoice:
    name: str
    model: str | None
    content_file: str | None
    max_steps: int | None
    continue_with: str | None
    environment: Sequence[str]
    paths: Sequence[Path]

    def __post_init__(self) -> None:
        is_command = self.name.startswith(_COMMAND)
        if not is_command and (self.continue_with or self.environment or self.paths):
            raise typer.BadParameter("--continue-with and --allow-* are for --agent command:…")
        if self.model and (is_command or self.name in agents.KNOWN_CODE):
            raise typer.BadParameter("this agent takes no --model; a command names its own")
        if self.max_steps and self.name != "harness":
            raise typer.BadParameter("--max-steps is for --agent harness")
        if any("=" in name for name in self.environment):
            raise typer.BadParameter("name a variable, without a value", param_hint="--allow-env")

    def load(self, tasks: Sequence[Task]) -> tuple[agents.Agent, dict[str, Any]]:
        content = read_json(self.content_file) if self.content_file else {}
        if not isinstance(content, dict):
            raise InvalidInput(f"{name_of(self.content_file or '')} must hold a JSON object")
        if self.model:
            content["model"] = self.model
        return self._agent(tasks, content), content

    def _agent(self, tasks: Sequence[Task], content: dict[str, Any]) -> agents.Agent:
        for kind in agents.KNOWN_CODE:
            if self.name == kind:
                return agents.known_code_agent(kind, tasks)
        if self.name == "harness":
            return _checked_harness(self.max_steps or agents.DEFAULT_MAX_STEPS, content)
        if self.name.startswith(_COMMAND):
            return agents.command_agent(
                self.name.removeprefix(_COMMAND),
                continue_with=self.continue_with,
                environment=self.environment,
                paths=self.paths,
            )
        if ":" not in self.name:
            raise typer.BadParameter(
                "write harness, command:PROGRAM ARGUMENTS, MODULE:CLASS, reference or flawed",
                param_hint="--agent",
            )
        with running_user_code():
            return load_function(self.name)


def _checked_harness(max_steps: int, content: dict[str, Any]) -> agents.Agent:
    """A slip on the command line must not be reported as a model that scores 0."""
    if "model" not in content:
        raise typer.BadParameter("--agent harness needs --model, or a --content that names one")
    if not os.environ.get("OPENAI_BASE_URL"):
        raise InvalidInput("--agent harness needs a model endpoint; set OPENAI_BASE_URL")
    agent = agents.harness_agent(max_steps)
    agent(Setting(Path(tempfile.gettempdir()), content, Sandbox(), AbortSignal())).close()
    return agent
