"""A regrade's runs: each is its original, with new scores."""

from collections.abc import Sequence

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
from evalplane_server.leases.submissions import UNMEASURED, Submission


class Originals:
    def __init__(self, tx: Transaction, regrade: Row) -> None:
        self._tx = tx
        self._regrade = regrade
        self._runs: dict[int, Row | None] = {}

    def load(self, numbers: Sequence[int]) -> None:
        if missing := [number for number in numbers if number not in self._runs]:
            self._runs |= dict.fromkeys(missing)
            self._runs |= regrading.originals(self._tx, self._regrade, missing)

    def output_of(self, number: int) -> str | None:
        original = self._runs[number]
        return original.output_json if original and original.status != RUN_STATUS_FAILED else None

    def carry_over(self, run: OpenRun, graded: Submission) -> tuple[OpenRun, Submission]:
        """Of the worker's result only the scores count, and any fault is the grader's."""
        original, output = self._runs[run.number], self.output_of(run.number)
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
            spend=(original.input_tokens, original.output_tokens, original.cost_usd)
            if original
            else UNMEASURED,
            seconds=original.seconds if original else None,
        )
        return run._replace(agent_failed=bool(original and original.agent_failed)), graded

    def _nothing_to_grade(self, original: Row | None) -> RunError:
        source = f"experiment {self._regrade.regraded_experiment_id}"
        if original and original.status == RUN_STATUS_FAILED:
            return RunError(kind=ERROR_KIND_AGENT, message=f"it failed in {source}", final=True)
        message = f"{source} has no output of this run to grade"
        return RunError(kind=ERROR_KIND_INFRASTRUCTURE, message=message, final=True)
