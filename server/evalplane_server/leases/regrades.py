"""A regrade's runs: each is its original, with new scores."""

from collections.abc import Sequence
from typing import Any

from evalplane import json_text
from evalplane.v1.experiments_pb2 import RUN_STATUS_FAILED
from evalplane.v1.runs_pb2 import (
    ERROR_KIND_AGENT,
    ERROR_KIND_GRADER,
    ERROR_KIND_INFRASTRUCTURE,
    RunError,
)
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import regrading
from evalplane_server.experiments.tables import OpenRun
from evalplane_server.leases.submissions import Spend, Submission

_MOST_TOKENS = 2**63 - 1  # what a column holds


class Originals:
    def __init__(self, tx: Transaction, regrade: Row) -> None:
        self._tx = tx
        self._regrade = regrade
        self._attempts: dict[int, list[Row]] = {}  # the run itself comes first

    def load(self, numbers: Sequence[int]) -> None:
        if missing := [number for number in numbers if number not in self._attempts]:
            self._attempts |= {number: [] for number in missing}
            self._attempts |= regrading.originals(self._tx, self._regrade, missing)

    def output_of(self, number: int) -> str | None:
        original = self._run(number)
        return original.output_json if original and original.status != RUN_STATUS_FAILED else None

    def carry_over(self, run: OpenRun, graded: Submission) -> tuple[OpenRun, Submission]:
        """Of the worker's result only the scores count, and any fault is the grader's."""
        original, output = self._run(run.number), self.output_of(run.number)
        error = graded.error
        if output is None:
            error = self._nothing_to_grade(original)
            graded = graded._replace(scores_json="{}", comments_json=None)
        elif error and error.kind == ERROR_KIND_AGENT:
            error = RunError(kind=ERROR_KIND_GRADER, message=error.message, final=error.final)
        size = len(graded.scores_json) + len(graded.comments_json or "")
        graded = graded._replace(
            error=error,
            output_json=output,
            size=size + json_text.size(output or ""),
            spend=_spend_of(self._attempts[run.number]),
            seconds=original.seconds if original else None,
        )
        return run._replace(agent_failed=bool(original and original.agent_failed)), graded

    def _run(self, number: int) -> Row | None:
        return next(iter(self._attempts[number]), None)

    def _nothing_to_grade(self, original: Row | None) -> RunError:
        source = f"experiment {self._regrade.regraded_experiment_id}"
        if original and original.status == RUN_STATUS_FAILED:
            return RunError(kind=ERROR_KIND_AGENT, message=f"it failed in {source}", final=True)
        message = f"{source} has no output of this run to grade"
        return RunError(kind=ERROR_KIND_INFRASTRUCTURE, message=message, final=True)


def _spend_of(attempts: Sequence[Row]) -> Spend:
    """Retries were paid for too, and the first report counts them."""

    def measured(name: str) -> list[Any]:
        return [spent for row in attempts if (spent := getattr(row, name)) is not None]

    def tokens(name: str) -> int | None:
        return min(sum(counts), _MOST_TOKENS) if (counts := measured(name)) else None

    costs = measured("cost_usd")
    return tokens("input_tokens"), tokens("output_tokens"), sum(costs) if costs else None
