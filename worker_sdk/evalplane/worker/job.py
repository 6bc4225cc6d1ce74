"""One claim's way from its assignment to its result, on whichever thread or loop it runs."""

import asyncio
import functools
import inspect
import math
import random
import time
from collections.abc import Callable, Mapping
from typing import Any

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.free_text import storable
from evalplane.v1.leases_pb2 import AssignedRun, AssignedVersion, RunResult
from evalplane.v1.runs_pb2 import (
    ERROR_KIND_AGENT,
    ERROR_KIND_GRADER,
    ERROR_KIND_INFRASTRUCTURE,
    ERROR_KIND_RATE_LIMITED,
    ErrorKind,
    RunError,
    Usage,
)
from evalplane.worker import failures
from evalplane.worker.result import Result, add_scores, checked_usage
from evalplane.worker.run import Run, parse_expected

GRADE_TRIES = 3
FIRST_GRADE_PAUSE = 0.25
LONGEST_GRADE_PAUSE = 30.0


class UserFunction:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if not callable(function):
            raise InvalidInput(f"{name} must be a function, not {type(function).__name__}")
        self.call = function
        while isinstance(function, functools.partial):
            function = function.func
        # Any other function may block, so it is called on a thread even if it returns an awaitable.
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


class Job:
    """Calls `next` and takes its outcome, until `next` is None and `result` is set."""

    # Defaults on the class cost a run nothing.
    result: RunResult | None = None
    task: asyncio.Task[None] | None = None
    started_at: float | None = None
    pause = 0.0  # before the next call
    _output_json: str | None = None
    _seconds: float | None = None
    _usage: Usage | None = None
    _scores: object = None
    _grade_failures = 0

    def __init__(
        self,
        assigned: AssignedRun,
        versions: Mapping[str, AssignedVersion],
        run: UserFunction | None,
        grade: UserFunction | None,
        now: float,
    ) -> None:
        claim = self.claim = assigned.claim
        self.key = claim.experiment_id, claim.run, claim.attempt
        pinned = assigned.pinned_version_ids
        pins = [versions[version_id] for version_id in pinned] if pinned else ()
        self.run = Run(assigned, versions[assigned.version_id], pins)
        self.deadline = now + (assigned.timeout_seconds or math.inf)
        # The server's deadline gives no time back, and its clock goes on while this machine sleeps.
        self.overdue_at = time.time() + (self.deadline - now)
        first = self.next = run or grade
        self.on_loop = first is not None and first.is_async
        if run is None:
            self._output_json, self.run.grading = assigned.output_json, True
        self._assigned = assigned
        self._grade = grade

    def call(self, function: UserFunction) -> Any:
        if self._output_json is None:
            self.started_at = time.monotonic()
            return function.call(self.run)
        self.started_at = self.started_at or time.monotonic()  # in a regrade
        # Fresh copies, so that neither the agent nor an earlier try has changed them.
        return function.call(
            json_text.load_checked(self._output_json), parse_expected(self._assigned.item)
        )

    def returned(self, value: object) -> None:
        try:
            if self.run.invalid_because:
                self._end(None)
            elif self._output_json is None:
                self._take_output(value)
            else:
                self._take_scores(value)
        except InvalidInput as error:
            self._end(RunError(kind=self._blamed, message=storable(str(error)), final=True))

    def raised(self, exception: BaseException) -> None:
        error = failures.describe(exception, self._blamed)
        if self._output_json is None:
            self._stop_clock()
        elif self._will_grade_again(error):
            return
        # A new output would be paid for, and would favour the outputs that the grader can read.
        error.final = error.kind == ERROR_KIND_GRADER
        self._end(error)

    def interrupted(self) -> None:
        message = "CancelledError: the worker's event loop cancelled the run"
        self._end(RunError(kind=ERROR_KIND_INFRASTRUCTURE, message=message))

    def give_back(self, seconds: float, now: float) -> None:
        """Count the last `seconds` neither toward the timeout nor as the run's."""
        self.deadline += seconds
        if self.started_at is not None:
            self.started_at = min(self.started_at + seconds, now)

    def held_up(self) -> RunResult:
        message = "the worker was frozen, or its event loop blocked, for too much of the run's time"
        return self._result(RunError(kind=ERROR_KIND_INFRASTRUCTURE, message=message))

    def timed_out(self) -> RunResult:
        """The result to send in place of the job's own, which may still be in the making."""
        if self._output_json is None:
            self._stop_clock()
        blamed = self._blamed
        who = "the grader" if blamed == ERROR_KIND_GRADER else "the run"
        message = f"TimeoutError: {who} timed out after {self._assigned.timeout_seconds:g} s"
        return self._result(RunError(kind=blamed, message=message, final=True))

    @property
    def _blamed(self) -> ErrorKind.ValueType:
        return ERROR_KIND_AGENT if self._output_json is None else ERROR_KIND_GRADER

    def _take_output(self, output: object) -> None:
        self._stop_clock()
        unusable_usage = None
        if isinstance(output, Result):
            try:
                self._usage = None if output.usage is None else checked_usage(output.usage)
            except InvalidInput as error:
                unusable_usage = error
            self._scores, output = output.scores, output.output
        self._output_json = json_text.dump(output, "the output")
        if unusable_usage:
            raise unusable_usage
        if self._grade:
            self.next, self.run.grading = self._grade, True
        else:
            self._take_scores(None)

    def _take_scores(self, graded: object) -> None:
        result = self._result(None)
        if not result.HasField("error"):
            add_scores(result, self._scores, graded)
        self.result, self.next = result, None

    def _will_grade_again(self, error: RunError) -> bool:
        """Retry the grader here, where the output is, rather than have the agent run again."""
        self._grade_failures += 1
        spent = self._grade_failures >= GRADE_TRIES and error.kind != ERROR_KIND_RATE_LIMITED
        if spent or self.next is not self._grade:
            return False
        if error.kind == ERROR_KIND_GRADER:
            self.pause = 0.0
        else:
            backoff = FIRST_GRADE_PAUSE * 2 ** min(self._grade_failures - 1, 10)
            jittered = min(backoff, LONGEST_GRADE_PAUSE) * random.uniform(0.5, 1)
            self.pause = max(error.retry_after_seconds, jittered)
        return time.monotonic() + 2 * self.pause < self.deadline

    def _stop_clock(self) -> None:
        if self.started_at is not None:
            self._seconds = time.monotonic() - self.started_at

    def _end(self, error: RunError | None) -> None:
        self.result, self.next = self._result(error), None

    def _result(self, error: RunError | None) -> RunResult:
        if reason := self.run.invalid_because:
            error = RunError(kind=ERROR_KIND_INFRASTRUCTURE, message=reason)
        result = RunResult(claim=self.claim, output_json=self._output_json, seconds=self._seconds)
        if self._usage is not None:
            result.usage.CopyFrom(self._usage)
        if error is not None:
            result.error.CopyFrom(error)
        if self.run.spans:
            result.spans_otlp = self.run.spans.otlp()
        return result
