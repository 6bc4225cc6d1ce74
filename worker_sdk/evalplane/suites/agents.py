"""Which session a trial gets. The person who runs the suite chooses it, and never a version."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.suites.sandbox.profile import Profile, absolute
from evalplane.suites.sessions.command import CommandSession, read_command
from evalplane.suites.sessions.known_code import KnownCodeSession
from evalplane.suites.sessions.session import AgentSession, Setting
from evalplane.suites.tasks import Task

Agent: TypeAlias = Callable[[Setting], AgentSession]
KnownCode: TypeAlias = Literal["reference", "flawed"]

KNOWN_CODE: tuple[KnownCode, ...] = ("reference", "flawed")
DEFAULT_MAX_STEPS = 30


def harness_agent(max_steps: int = DEFAULT_MAX_STEPS) -> Agent:
    """The managed harness, at OPENAI_BASE_URL, with `max_steps` model calls for each prompt."""
    from evalplane.suites.sessions.harness import HarnessSession  # openai is optional

    return partial(HarnessSession, max_steps=max_steps)


def command_agent(
    command: str,
    *,
    continue_with: str | None = None,
    environment: Sequence[str] = (),
    paths: Sequence[str | Path] = (),
) -> Agent:
    """A program, with the network and the named variables and paths, but never the suite."""
    first = read_command(command)
    later = read_command(continue_with) if continue_with else None
    shown = absolute(paths)
    for path in shown:
        if not path.exists():
            raise InvalidInput(f"{path} does not exist, so the agent cannot be given it")

    def start(setting: Setting) -> AgentSession:
        profile = Profile(network=True, environment=environment, paths=shown, hidden=setting.hidden)
        return CommandSession(setting, first, later, profile)

    return start


def known_code_agent(kind: KnownCode, tasks: Sequence[Task]) -> Agent:
    solutions = {task.name: task.solutions(kind) for task in tasks}
    if lacking := [quoted(name) for name, known in solutions.items() if not known]:
        raise InvalidInput(f"there is no {kind} app for {', '.join(lacking)}; add one")
    return partial(KnownCodeSession, solutions=solutions)
