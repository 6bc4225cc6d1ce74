"""A policy's keys and defaults, and how its TOML is read. No I/O."""

import re
import tomllib
from collections.abc import Collection
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from evalplane import durations
from evalplane.errors import InvalidInput
from evalplane.free_text import check_label
from evalplane_server import stats
from evalplane_server.fields import check_name

_CHOICES = {
    "evidence": "experiment and trial",
    "autonomy": "gated or review",
    "better": "higher or lower",
}

LONGEST_POLICY = 65_536
MOST_TRIALS = 100
LONGEST_TIMEOUT_SECONDS = 7 * 24 * 3600

Bound = Annotated[float, Meta(ge=-1e100, le=1e100)]
Positive = Annotated[float, Meta(gt=0, le=1e100)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Alpha = Annotated[float, Meta(ge=1e-6, le=0.5)]
Count = Annotated[int, Meta(ge=1, le=10**12)]


class _Table(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class ScoreRules(_Table, frozen=True):
    better: Literal["higher", "lower"] = "higher"
    bounds: tuple[Bound, Bound] = (0, 1)
    margin: Annotated[float, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.margin_or_default >= self.scale.width:
            raise ValueError("the margin must be smaller than the distance between the bounds")

    @property
    def scale(self) -> stats.Scale:
        return stats.Scale(*self.bounds, lower_is_better=self.better == "lower")

    @property
    def margin_or_default(self) -> float:
        return 0.05 * self.scale.width if self.margin is None else self.margin


class ExperimentRules(ScoreRules, frozen=True):
    score: str | None = None
    dataset: str | None = None
    pool: str | None = None
    trials: Annotated[int, Meta(ge=1, le=MOST_TRIALS)] | None = None
    timeout: str = "10m"
    alpha: Alpha = 0.05
    flat_alpha: bool = False
    saving: Share = 0.2
    min_holdout_items: Count = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, what in ((self.dataset, "dataset"), (self.pool, "pool")):
            if name is not None:
                check_name(name, what)
        if self.score is not None:
            check_label(self.score, "the score name")
        check_timeout(durations.seconds(self.timeout))


class ErrorRules(_Table, frozen=True):
    margin: Share = 0.02


class RatioRules(_Table, frozen=True):
    ratio: Positive | None = None


class BudgetRules(_Table, frozen=True):
    runs: Count | None = None
    cost: Positive | None = None


class CallingWorkflowRules(_Table, frozen=True):
    wait: str = "5m"

    def __post_init__(self) -> None:
        durations.seconds(self.wait)


class TrialRules(_Table, frozen=True):
    share: Annotated[float, Meta(ge=0.001, le=0.999)] = 0.1
    outcome: str | None = None
    window: str = "30m"
    default: Annotated[float, Meta(ge=0, le=1)] = 0
    gain: Share = 0
    alpha: Alpha = 0.05
    sessions: Count = 10_000
    time: str = "7d"

    def __post_init__(self) -> None:
        if self.outcome is not None:
            check_label(self.outcome, "the outcome")
        if not (durations.seconds(self.window) and durations.seconds(self.time)):
            raise ValueError("the window and the time must be longer than 0")


class WatchRules(_Table, frozen=True):
    share: Annotated[float, Meta(ge=0.001, le=0.5)] | None = None  # on the previous version
    sessions: Count = 10_000
    time: str = "1d"

    def __post_init__(self) -> None:
        durations.seconds(self.time)


class Policy(_Table, frozen=True):
    evidence: Annotated[tuple[Literal["experiment", "trial"], ...], Meta(min_length=1)] = (
        "experiment",
    )
    autonomy: Literal["gated", "review"] = "gated"
    protected: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    experiment: ExperimentRules = field(default_factory=ExperimentRules)
    guardrails: dict[str, ScoreRules] = field(default_factory=dict)
    errors: ErrorRules = field(default_factory=ErrorRules)
    cost: RatioRules = field(default_factory=RatioRules)
    latency: RatioRules = field(default_factory=RatioRules)
    budget: BudgetRules = field(default_factory=BudgetRules)
    calling_workflows: CallingWorkflowRules = field(default_factory=CallingWorkflowRules)
    trial: TrialRules = field(default_factory=TrialRules)
    watch: WatchRules = field(default_factory=WatchRules)

    def __post_init__(self) -> None:
        for name in self.guardrails:
            check_label(name, "the guardrail")
        if self.experiment.score in self.guardrails:
            raise ValueError("the primary score cannot also be a guardrail")
        if ("trial" in self.evidence or self.watch.share) and not self.trial.outcome:
            raise ValueError("a trial or a watch needs trial.outcome, the feedback that decides")

    def primary_candidates(self, names: Collection[str]) -> list[str]:
        """The scores that could be the primary one, given the names that runs have reported."""
        if self.experiment.score:
            return [self.experiment.score]
        return sorted(name for name in names if name not in self.guardrails)

    def scale_of(self, name: str, names: Collection[str]) -> stats.Scale:
        if name in self.guardrails:
            return self.guardrails[name].scale
        return self.experiment.scale if self.primary_candidates(names) == [name] else stats.Scale()

    def with_primary(self, score: str) -> "Policy":
        return msgspec.structs.replace(
            self, experiment=msgspec.structs.replace(self.experiment, score=score)
        )

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str) -> "Policy":
        return msgspec.json.decode(text, type=cls)

    def to_toml(self) -> str:
        return msgspec.toml.encode(_without_unset(msgspec.to_builtins(self))).decode()


def check_timeout(seconds: float) -> float:
    if not 0 < seconds <= LONGEST_TIMEOUT_SECONDS:
        raise InvalidInput(f"the timeout is {seconds:g} s; it must be above 0 and at most 7 days")
    return seconds


def combine(project_toml: str, subject_toml: str = "") -> Policy:
    """The subject's keys over the project's, over the defaults. Raises InvalidInput."""
    project, subject = _tables(project_toml), _tables(subject_toml)
    inherited, own = project.get("experiment"), subject.get("experiment")
    if isinstance(inherited, dict) and isinstance(own, dict):
        # The bounds and direction of the project's score say nothing of another score.
        scores = {
            table["score"] for table in (inherited, own) if isinstance(table.get("score"), str)
        }
        for key in ScoreRules.__struct_fields__ if len(scores) > 1 else ():
            inherited.pop(key, None)
    try:
        return msgspec.convert(_overlay(project, subject), Policy)
    except msgspec.ValidationError as error:
        raise InvalidInput(_in_words(str(error))) from None


def _tables(toml: str) -> dict[str, Any]:
    if len(toml) > LONGEST_POLICY:
        raise InvalidInput(f"the policy is longer than {LONGEST_POLICY:,} characters")
    try:
        return tomllib.loads(toml)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the policy is not TOML: {error}") from None


def _overlay(lower: Any, upper: Any) -> Any:
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: _overlay(lower.get(key), value) for key, value in upper.items()}


def _without_unset(table: dict[str, Any]) -> dict[str, Any]:
    pruned = {k: _without_unset(v) if isinstance(v, dict) else v for k, v in table.items()}
    return {key: value for key, value in pruned.items() if value is not None and value != {}}


def _in_words(message: str) -> str:
    problem, _, place = message.partition(" - at `$")
    path = place.strip(".`").replace("[...]", ".NAME")
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
        tables = {field.name: field.type for field in msgspec.structs.fields(Policy)}
        table = tables.get(path, ScoreRules) if path else Policy
        key = ascii(f"{path}.{unknown[1]}".lstrip("."))[1:-1]
        return f"the policy has no key {key}; there it takes {', '.join(table.__struct_fields__)}"
    if choices := _CHOICES.get(re.sub(r".*\.|\[.*", "", path)):
        problem += f"; it takes {choices}"
    return f"the policy's {path}: {problem}" if path else f"the policy: {problem}"
