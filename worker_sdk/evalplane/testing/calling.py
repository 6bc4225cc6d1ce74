"""One attempt at a run, through the worker's own job and runner, with no server."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from evalplane import json_text
from evalplane.v1.datasets_pb2 import SPLIT_DEV, Item
from evalplane.v1.leases_pb2 import AssignedRun, AssignedVersion, ClaimId
from evalplane.v1.runs_pb2 import ErrorKind
from evalplane.worker import AbortReason, Run, Usage, strays
from evalplane.worker.job import Job, UserFunction
from evalplane.worker.runner import Runner

DEFAULT_SUBJECT = "harness:test"
DEFAULT_TIMEOUT = 600.0


class RunSetting(TypedDict, total=False):
    grade: Callable[[Any, Any], object] | None
    subject: str
    content: object
    input: object
    expected: object
    pins: Mapping[str, object]  # content, by subject
    timeout: float


@dataclass(frozen=True)
class RunOutcome:
    output: Any
    scores: dict[str, float | None]
    comments: dict[str, str]
    usage: Usage


class RunFailed(Exception):
    """`kind` is `agent`, `grader`, `infrastructure` or `rate limited`."""

    def __init__(self, kind: str, message: str, output: Any) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind = kind
        self.output = output


def call_run(run: Callable[[Run], object], **setting: Unpack[RunSetting]) -> RunOutcome:
    """Call `run` and `grade` as a worker would. Raise RunFailed where it would report an error."""
    job = _job(run, **setting)
    with _started(job, None) as finished:
        futures.wait([finished], job.deadline - time.monotonic())
        return _outcome(job)


async def call_run_async(run: Callable[[Run], object], **setting: Unpack[RunSetting]) -> RunOutcome:
    """As `call_run`, but async functions run on the caller's event loop."""
    job = _job(run, **setting)
    with _started(job, asyncio.get_running_loop()) as finished:
        await asyncio.wait([asyncio.wrap_future(finished)], timeout=job.deadline - time.monotonic())
        return _outcome(job)


def _job(
    run: Callable[[Run], object],
    grade: Callable[[Any, Any], object] | None = None,
    subject: str = DEFAULT_SUBJECT,
    content: object = None,
    input: object = None,
    expected: object = ...,
    pins: Mapping[str, object] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Job:
    own = _version(subject, content)
    pinned = [_version(*pin) for pin in (pins or {}).items()]
    item = Item(input_json=json_text.dump(input, "the input"), split=SPLIT_DEV)
    if expected is not ...:
        item.expected_json = json_text.dump(expected, "the expected value")
    assigned = AssignedRun(
        claim=ClaimId(attempt=1),
        version_id=own.id,
        item=item,
        timeout_seconds=timeout,
        pinned_version_ids=[version.id for version in pinned],
    )
    return Job(
        assigned,
        {version.id: version for version in (*pinned, own)},
        UserFunction(run, "run"),
        None if grade is None else UserFunction(grade, "grade"),
        time.monotonic(),
    )


def _version(subject: str, content: object) -> AssignedVersion:
    content_json = json_text.dump(content, f"the content of {subject}")
    return AssignedVersion(id=f"{subject}@1", subject=subject, number=1, content_json=content_json)


class _OneRun:
    def __init__(self, run: Run) -> None:
        self._run = run

    def runs(self) -> list[Run]:
        return [] if self._run.signal.aborted else [self._run]


@contextlib.contextmanager
def _started(job: Job, loop: asyncio.AbstractEventLoop | None) -> Iterator[futures.Future[Job]]:
    finished: futures.Future[Job] = futures.Future()
    runner = Runner(finished.set_result)
    runner.callers_loop = loop
    strays.watch(_held := _OneRun(job.run))
    try:
        with strays.only_working():
            runner.start([job], on_loop=job.next is not None and job.next.is_async)
            yield finished
    finally:
        if job.next:
            overdue = time.monotonic() >= job.deadline
            runner.abort(job, AbortReason.TIMED_OUT if overdue else AbortReason.CANCELLED)
        runner.end_threads()
        runner.end_loop()


def _outcome(job: Job) -> RunOutcome:
    job.run.signal.raise_if_aborted()  # a worker discards what an aborted run returns
    result = job.result or job.timed_out()
    output = json.loads(result.output_json or "null")
    if result.HasField("error"):
        kind = ErrorKind.Name(result.error.kind).removeprefix("ERROR_KIND_")
        raise RunFailed(kind.lower().replace("_", " "), result.error.message, output)
    return RunOutcome(
        output,
        {score.name: score.value if score.HasField("value") else None for score in result.scores},
        {score.name: score.comment for score in result.scores if score.comment},
        Usage(**{field.name: value for field, value in result.usage.ListFields()}),
    )
