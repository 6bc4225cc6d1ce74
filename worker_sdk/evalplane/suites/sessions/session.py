"""The transport between a trial and an agent. It knows nothing of checks or scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Any

from evalplane.errors import InvalidInput
from evalplane.suites.sandbox import Sandbox
from evalplane.worker import AbortSignal


@dataclass(frozen=True)
class Setting:
    workspace: Path  # fresh, with the task's files in it
    content: Any  # the version's
    sandbox: Sandbox
    signal: AbortSignal  # fires when the agent's time is up, or the run is aborted
    hidden: Sequence[Path] = ()  # folders of checks and solutions, which the agent must not see
    task: str = ""
    trial: int = 0


@dataclass(frozen=True)
class Effort:
    """What a turn took. Leave out what was not measured."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    tool_calls: int | None = None
    tool_errors: int | None = None

    @classmethod
    def total(cls, turns: Sequence["Effort"]) -> "Effort":
        """A figure that one turn lacks is unknown for them all."""
        totals: dict[str, Any] = {}
        for field in fields(cls):
            parts = [getattr(turn, field.name) for turn in turns]
            if parts and all(type(part) in (int, float) and 0 <= part < 2**53 for part in parts):
                whole = sum(parts)
                totals[field.name] = whole if field.name == "cost_usd" else round(whole)
        return cls(**totals)


class OutOfTurns(Exception):
    """The agent was stopped at its limit of steps."""

    def __init__(self, message: str = "", effort: Effort | None = None) -> None:
        super().__init__(message)
        self.effort = effort


class AgentSession(ABC):
    """One conversation in one workspace. Set-up belongs in `__init__`."""

    def __init_subclass__(cls) -> None:
        # Nothing would await it, and the agent would score 0 for building nothing.
        if iscoroutinefunction(cls.send):
            raise InvalidInput(f"{cls.__name__}.send must be a plain def; use asyncio.run in it")

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.history: list[dict[str, Any]] = []  # chat messages, kept also when a turn dies

    @abstractmethod
    def send(self, prompt: str) -> Effort | None:
        """Return when the agent has really finished the turn, or soon after the signal fires."""

    def close(self) -> None:  # noqa: B027
        """End whatever the session started. The checks run after this."""
