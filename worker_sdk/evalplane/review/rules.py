"""What the reviewer needs of the subject's policy."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from evalplane import durations
from evalplane.errors import WrongState


@dataclass(frozen=True)
class Scale:
    better: str
    width: float
    best: float

    @classmethod
    def declared(cls, table: dict[str, Any]) -> Self:
        low, high = table["bounds"]
        return cls(table["better"], high - low, high if table["better"] == "higher" else low)

    def gain(self, difference: float) -> float:
        return difference if self.better == "higher" else -difference


@dataclass(frozen=True)
class Rules:
    score: str | None
    scale: Scale
    guardrails: dict[str, Scale]
    protected: list[str]
    dataset: str | None
    pool: str | None
    timeout: float

    @classmethod
    def read(cls, effective_toml: str) -> Self:
        policy = tomllib.loads(effective_toml)
        experiment, guardrails = policy["experiment"], policy.get("guardrails", {})
        return cls(
            score=experiment.get("score"),
            scale=Scale.declared(experiment),
            guardrails={name: Scale.declared(table) for name, table in guardrails.items()},
            protected=policy["protected"],
            dataset=experiment.get("dataset"),
            pool=experiment.get("pool"),
            timeout=durations.seconds(experiment["timeout"]),
        )

    def primary(self, reported: Iterable[str]) -> str | None:
        """None while no run has reported a score, as when the agent always throws."""
        if self.score:
            return self.score
        names = sorted(set(reported) - set(self.guardrails))
        if len(names) > 1:
            raise WrongState(
                f"the runs have the scores {', '.join(names)}; "
                "name the primary one in the policy, as experiment.score"
            )
        return next(iter(names), None)
