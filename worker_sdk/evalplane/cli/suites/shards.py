"""Splits a suite's tasks between jobs that share no server, and pools their reports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TypeVar

import typer

from evalplane.cli.suites.results import Plan, Results
from evalplane.errors import InvalidInput

T = TypeVar("T")


@dataclass(frozen=True)
class Shard:
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise typer.BadParameter("write I/N, such as 1/4 to 4/4", param_hint="--shard")
        return cls(int(match[1]), int(match[2]))

    def of(self, tasks: Sequence[T]) -> Sequence[T]:
        return tasks[self.number - 1 :: self.count]


def pool(results_by_file: Sequence[tuple[str, Results]]) -> Results:
    """Refuse anything but each shard of one run, once: a gate must not pass on a part."""
    first_file, first = results_by_file[0]
    files: dict[int, str] = {}
    for file, results in results_by_file:
        for aspect in (each.name for each in fields(Plan)):
            if getattr(results.plan, aspect) != getattr(first.plan, aspect):
                raise InvalidInput(
                    f"{first_file} and {file} are not shards of one run: "
                    f"they differ in their {aspect.replace('_', ' ')}"
                )
        for shard in results.shards:
            if shard in files:
                raise InvalidInput(f"shard {shard} is given twice, in {files[shard]} and {file}")
            files[shard] = file
    count = first.plan.shard_count
    if missing := [f"{shard}/{count}" for shard in range(1, count + 1) if shard not in files]:
        raise InvalidInput(f"no report is given for shard {', '.join(missing)}; add or rerun it")
    tasks = [task for _, results in results_by_file for task in results.tasks]
    return Results(first.plan, sorted(files), sorted(tasks, key=lambda task: task.name))
