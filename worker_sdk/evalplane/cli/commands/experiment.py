import math
import sys
from collections.abc import Sequence
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.csv_out import write_csv
from evalplane.cli.discovery import connect
from evalplane.cli.following import Following, follow, show
from evalplane.cli.records import print_json_array, run_line
from evalplane.cli.report import state_word, versions_compared
from evalplane.cli.tables import (
    Figure,
    Prose,
    Row,
    first_rows,
    preview,
    print_fields,
    print_list,
    print_outcome,
)
from evalplane.cli.terminal import say, tell
from evalplane.client.words import word_for
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT

verbs = typer.Typer()


class Status(StrEnum):
    completed = "completed"
    failed = "failed"
    invalid = "invalid"


Detach = Annotated[bool, typer.Option("--detach", help="Print the id, and do not wait.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write a JSON line per run, or CSV to a .csv file."),
]


@verbs.command()
def run(
    subject: options.Subject,
    dataset: Annotated[str, typer.Option(metavar="NAME")],
    candidate: Annotated[str, typer.Option(metavar="VERSION", help="A number, live or latest.")],
    baseline: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The version to compare it with.")
    ] = None,
    split: options.Split = options.Split.dev,
    trials: Annotated[
        int, typer.Option(min=1, max=100, metavar="K", help="Runs of each version on each item.")
    ] = 1,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="For one attempt.")] = "10m",
    worker: options.Worker = None,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    pool: options.Pool = None,
    detach: Detach = False,
    out: Out = None,
    unseal: options.Unseal = False,
    as_json: options.Json = False,
) -> None:
    """Run an experiment, wait for it and print its report."""
    how = Following(worker, grade, concurrency, pool, detach, out, unseal, as_json)
    timeout_seconds = options.seconds(timeout, "--timeout")
    how.check_out(holdout=split == options.Split.holdout)
    with connect() as plane:
        how.check_reachable(plane)

        def create(pool: str | None) -> pb.Experiment:
            return plane.create_experiment(
                subject,
                dataset=dataset,
                candidate=candidate,
                baseline=baseline,
                split=split,
                trials=trials,
                pool=pool,
                timeout=timeout_seconds,
            )

        follow(plane, subject, create, how)


@verbs.command()
def resume(
    experiment_id: options.Id,
    worker: options.Worker = None,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    pool: options.Pool = None,
    detach: Detach = False,
    out: Out = None,
    unseal: options.Unseal = False,
    as_json: options.Json = False,
) -> None:
    """Run only what is missing or invalid."""
    with connect() as plane:
        experiment = plane.get_experiment(experiment_id)
        given = (worker, grade, concurrency, pool, detach, out, unseal, as_json)
        how = Following(*given, regrades=experiment.HasField("regraded_experiment_id"))
        how.check_out(holdout=experiment.split == SPLIT_HOLDOUT)
        how.check_reachable(plane)
        # The server refuses a proposal's experiment, and says what to do in its place.
        if not experiment.HasField("proposal_id"):
            how.check_resumable(f"experiment {experiment_id}", experiment.pool)

        def restart(pool: str | None) -> pb.Experiment:
            return plane.resume_experiment(experiment_id, pool=pool)

        follow(plane, experiment.subject, restart, how)


@verbs.command()
def regrade(
    experiment_id: options.Id,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    pool: options.Pool = None,
    detach: Detach = False,
    out: Out = None,
    unseal: options.Unseal = False,
    as_json: options.Json = False,
) -> None:
    """Score its stored outputs anew, as a new experiment. No agent runs."""
    if not (grade or pool):
        raise typer.BadParameter("name the scorer with --grade, or the --pool of its workers")
    how = Following(None, grade, concurrency, pool, detach, out, unseal, as_json, regrades=True)
    with connect() as plane:
        source = plane.get_experiment(experiment_id)
        how.check_out(holdout=source.split == SPLIT_HOLDOUT)
        how.check_reachable(plane)

        def start(pool: str | None) -> pb.Experiment:
            return plane.regrade_experiment(experiment_id, pool=pool)

        follow(plane, source.subject, start, how)


@verbs.command()
def watch(
    experiment_id: options.Id,
    out: Out = None,
    unseal: options.Unseal = False,
    as_json: options.Json = False,
) -> None:
    """Wait for an experiment and print its report."""
    how = Following(out=out, unseal=unseal, as_json=as_json)
    with connect() as plane:
        experiment = plane.get_experiment(experiment_id)
        how.check_out(holdout=experiment.split == SPLIT_HOLDOUT)
        if experiment.state == pb.EXPERIMENT_STATE_RUNNING:
            how.check_reachable(plane)
        follow(plane, experiment.subject, lambda _: experiment, how)


@verbs.command("show")
def show_report(
    experiment_id: options.Id, unseal: options.Unseal = False, as_json: options.Json = False
) -> None:
    """Print the report, over the runs that have finished."""
    with connect() as plane:
        show(plane, experiment_id, Following(unseal=unseal, as_json=as_json))


@verbs.command("list")
def list_experiments(
    subject: options.SubjectFilter = None,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List experiments, newest first."""
    with connect() as plane:
        experiments = plane.list_experiments(subject=subject)
        print_list(experiments, _row, none="No experiments.", limit=limit, as_json=as_json)


@verbs.command()
def cancel(experiment_id: options.Id, as_json: options.Json = False) -> None:
    """Abort the runs in flight and start no more. Results are kept."""
    with connect() as plane:
        experiment = plane.cancel_experiment(experiment_id)
    outcome = f"Experiment {experiment.id} is {state_word(experiment)}"
    print_outcome(experiment, f"{outcome}, at {_progress(experiment)} runs.", as_json=as_json)


@verbs.command()
def runs(
    experiment_id: options.Id,
    status: Annotated[Status | None, typer.Option(help="Only runs that ended so.")] = None,
    unseal: options.Unseal = False,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List finished runs, with their outputs or errors."""
    with connect() as plane:
        finished = plane.list_runs(experiment_id, status=status, unseal=unseal)
        print_list(finished, _run_row, none="No such runs.", limit=limit, as_json=as_json)


@verbs.command()
def regressions(
    experiment_id: options.Id,
    score: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed when there are several.")
    ] = None,
    unseal: options.Unseal = False,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List the items on which the candidate did worse, worst first."""
    with connect() as plane:
        worse = plane.list_regressions(experiment_id, score=score, unseal=unseal)
        if as_json:
            print_json_array(islice(worse, limit))
            return
        shown, more = first_rows(worse, limit)
        numbers = [number for regression in shown for number in regression.runs]
        found = plane.list_runs(experiment_id, numbers=numbers, unseal=unseal)
        by_number = {run.number: run for run in found}
    for regression in shown:
        _print_regression(
            regression, [by_number[n] for n in regression.runs if n in by_number], score
        )
    if more or not shown:
        tell(more or "No item got worse.")


@verbs.command()
def export(
    experiment_id: options.Id,
    as_csv: Annotated[bool, typer.Option("--csv", help="For a spreadsheet.")] = False,
    unseal: options.Unseal = False,
    as_json: options.Json = False,
) -> None:
    """Print a JSON line or a CSV row per finished run, as --out writes."""
    if as_csv and as_json:
        raise typer.BadParameter("choose one of --csv and --json")
    with connect() as plane:
        if as_csv:
            write_csv(plane, experiment_id, sys.stdout.buffer, unseal=unseal)
            return
        for finished in plane.export_runs(experiment_id, unseal=unseal):
            print(run_line(finished))


def _progress(experiment: pb.Experiment) -> Figure:
    return Figure(f"{experiment.finished_runs:,}/{experiment.planned_runs:,}")


def _row(experiment: pb.Experiment) -> Row:
    sealed = " (holdout)" if experiment.split == SPLIT_HOLDOUT else ""
    return {
        "id": Figure(experiment.id),
        "subject": experiment.subject,
        "versions": versions_compared(experiment),
        "dataset": Prose(experiment.dataset + sealed),
        "state": state_word(experiment),
        "runs": _progress(experiment),
    }


def _run_row(run: pb.Run) -> Row:
    scores = [f"{score.name}={score.value:g}" for score in run.scores if score.HasField("value")]
    status = word_for(pb.RunStatus.DESCRIPTOR, run.status)
    retried = run.status == pb.RUN_STATUS_COMPLETED and run.agent_failed
    return {
        "run": Figure(run.number),
        "arm": word_for(pb.Arm.DESCRIPTOR, run.arm),
        "item": Figure(run.item.number),
        "status": "recovered" if retried else status,
        "scores": Prose(" ".join(scores)),
        "output or error": _output_or_error(run),
    }


def _output_or_error(run: pb.Run) -> Prose:
    if run.status != pb.RUN_STATUS_COMPLETED and run.failed_attempts:
        return Prose(run.failed_attempts[-1].error.message.partition("\n")[0])
    return preview(run.output_json)


def _print_regression(regression: pb.Regression, runs: Sequence[pb.Run], score: str | None) -> None:
    """Show the baseline's best trial beside the candidate's worst."""

    def value(run: pb.Run) -> float:
        values = (given.value for given in run.scores if score in (None, given.name))
        return -math.inf if run.agent_failed else next(values, -math.inf)

    valid = sorted((run for run in runs if run.status != pb.RUN_STATUS_INVALID), key=value)
    best = next((run for run in reversed(valid) if run.arm == pb.ARM_BASELINE), pb.Run())
    worst = next((run for run in valid if run.arm == pb.ARM_CANDIDATE), pb.Run())
    item = regression.item
    named = f" ({item.id})" if item.id else ""
    say(f"Item {item.number}{named}: from {regression.baseline:g} to {regression.candidate:g}")
    print_fields(
        {
            "  input": preview(item.input_json),
            "  expected": preview(item.expected_json),
            "  baseline": _output_or_error(best),
            "  candidate": _output_or_error(worst),
        }
    )
    say()
