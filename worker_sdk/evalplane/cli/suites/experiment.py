"""Runs tasks as an ordinary experiment, with a worker in this process, and reads its runs back."""

import contextlib
import json
import secrets
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path

from evalplane import embedding
from evalplane.cli.discovery import connect
from evalplane.cli.progress import progress_bar
from evalplane.cli.suites.results import Plan, TaskTrials, Trial
from evalplane.cli.terminal import tell, tell_note
from evalplane.cli.user_code import running_user_code
from evalplane.client import Client
from evalplane.suites.conversation import Ending
from evalplane.suites.datasets import import_tasks
from evalplane.suites.sessions.session import Effort
from evalplane.suites.tasks import Task
from evalplane.suites.trials import SCORE, RunFunction
from evalplane.v1 import experiments_pb2 as pb
from evalplane.worker import Result, Run

_OWN_SUBJECT = "harness:suite"
_CLEAN_UP_SECONDS = 5


def run_experiment(
    plan: Plan,
    tasks: Sequence[Task],
    run_trial: RunFunction,
    *,
    subject: str | None,
    concurrency: int,
    run_seconds: float,
) -> list[TaskTrials]:
    """Without a subject, the server is this command's own and is thrown away."""
    if not tasks:
        return []
    with connect() if subject else _throwaway_server() as plane:
        experiment = _create(plane, plan, tasks, subject or _OWN_SUBJECT, run_seconds)
        if subject:
            tell(f"This is experiment {experiment.id} of {subject}.")
        try:
            with (
                running_user_code(),
                _serving(plane, experiment, run_trial, concurrency),
                progress_bar("Running", "runs") as advance,
            ):
                for update in plane.watch_experiment(experiment.id, on_note=tell_note):
                    advance(update.finished_runs, update.planned_runs)
        except KeyboardInterrupt:
            plane.cancel_experiment(experiment.id)
            raise
        finished = {
            (run.item.id, run.trial): _trial(run) for run in plane.export_runs(experiment.id)
        }
    unfinished = Trial(None, error=f"the experiment stopped first: {update.state_reason}")
    return [
        TaskTrials(
            task.name,
            task.tier,
            [finished.get((task.name, trial), unfinished) for trial in range(plan.trials)],
        )
        for task in tasks
    ]


@contextlib.contextmanager
def _throwaway_server() -> Iterator[Client]:
    with (
        tempfile.TemporaryDirectory(prefix="evalplane-") as folder,
        embedding.embedded(embedding.ServerSettings(Path(folder))) as endpoint,
        Client(endpoint.address, endpoint.api_key) as plane,
    ):
        yield plane


def _create(
    plane: Client, plan: Plan, tasks: Sequence[Task], subject: str, run_seconds: float
) -> pb.Experiment:
    name = f"private-suite-{secrets.token_hex(4)}"
    version = plane.create_version(subject, plan.content, note=f"{plan.suite}: {plan.agent}")
    import_tasks(plane, tasks, dataset=name, subject=subject)
    try:
        return plane.create_experiment(
            subject,
            dataset=name,
            candidate=version.number,
            trials=plan.trials,
            pool=name,
            timeout=run_seconds,
        )
    finally:
        # Else, as the subject's newest dataset, it would gate the subject's proposals.
        plane.archive_dataset(name)


@contextlib.contextmanager
def _serving(
    plane: Client, experiment: pb.Experiment, run_trial: RunFunction, concurrency: int
) -> Iterator[None]:
    endings: list[threading.Event] = []

    def run_to_its_end(run: Run) -> Result:
        endings.append(ended := threading.Event())
        try:
            return run_trial(run)
        finally:
            ended.set()

    try:
        with plane.eval_worker(
            subjects=[experiment.subject],
            run=run_to_its_end,
            pool=experiment.pool,
            concurrency=concurrency,
        ):
            yield
    finally:
        # A worker waits only a moment for aborted runs, and these have processes to end.
        for ended in endings:
            ended.wait(_CLEAN_UP_SECONDS)


def _trial(run: pb.Run) -> Trial:
    if run.status != pb.RUN_STATUS_COMPLETED:
        error = run.failed_attempts[-1].error.message.partition("\n")[0]
        score = None if run.status == pb.RUN_STATUS_INVALID else 0.0
        ending = Ending.INFRASTRUCTURE_ERROR if score is None else Ending.AGENT_ERROR
        return Trial(score, ending, error, attempts=run.attempts)
    output = json.loads(run.output_json)
    effort = Effort(**{field.name: output[field.name] for field in fields(Effort)})
    # The server prices the model calls that it saw, which are all of them if the tokens are known.
    if run.usage.HasField("cost_usd") and None not in (effort.input_tokens, effort.output_tokens):
        effort = replace(effort, cost_usd=run.usage.cost_usd)
    overall = next(score for score in run.scores if score.name == SCORE)
    checks = {score.name.partition("/")[2]: score for score in run.scores if score.name != SCORE}
    return Trial(
        score=overall.value if checks else None,
        ending=output["ending"],
        error=output["error"] if checks else "no check ran",
        failed_checks={name: check.comment for name, check in checks.items() if not check.value},
        attempts=run.attempts,
        turns=output["turns"],
        seconds=output["seconds"],
        effort=effort,
        history=output["history"],
    )
