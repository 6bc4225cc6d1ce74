"""What a suite's run found, trial by trial: the part of a JSON report that is read back."""

from dataclasses import dataclass, field
from typing import Any

from evalplane.cli.files import name_of, read_json
from evalplane.errors import InvalidInput
from evalplane.suites.sessions.session import Effort
from evalplane.suites.tasks import Tier


@dataclass(frozen=True)
class Trial:
    score: float | None  # None is invalid, and `error` says why
    ending: str = ""
    error: str = ""
    failed_checks: dict[str, str] = field(default_factory=dict)  # each with its evidence
    attempts: int = 0
    turns: int | None = None
    seconds: float | None = None
    effort: Effort = field(default_factory=Effort)
    history: Any = None

    def __post_init__(self) -> None:
        if self.score is not None and not 0 <= self.score <= 1:
            raise ValueError("a score must be from 0 to 1")


@dataclass(frozen=True)
class TaskTrials:
    name: str
    tier: Tier
    trials: list[Trial]


@dataclass(frozen=True)
class Plan:
    """What all the shards of one run have in common."""

    suite: str
    tasks: dict[str, str]  # every chosen task, with a digest of its definition
    agent: str
    content: Any
    trials: int
    shard_count: int


@dataclass(frozen=True)
class Results:
    plan: Plan
    shards: list[int]  # from 1
    tasks: list[TaskTrials]


def read_results(file: str) -> Results:
    import msgspec  # of the server extra, like the statistics

    report = read_json(file)
    try:
        return msgspec.convert(report, Results)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{name_of(file)} is not a suite's JSON report: {error}") from None
