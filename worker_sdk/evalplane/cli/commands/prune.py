from enum import StrEnum
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.status import status_line
from evalplane.cli.tables import counted, print_outcome
from evalplane.v1.retention_pb2 import PruneResponse


class Kind(StrEnum):
    feedback = "feedback"
    traces = "traces"
    experiments = "experiments"


def command(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="Such as 90d.")],
    only: Annotated[list[Kind] | None, typer.Option(help="Repeatable. Default: all.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count what would go, and change nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Delete old feedback, traces and dev experiments, but no evidence of a decision. Audited."""
    if older_than.strip()[-1:].isdigit():
        raise typer.BadParameter("give a unit, as in 90d", param_hint="--older-than")
    seconds = options.seconds(older_than, "--older-than")
    with connect() as plane, status_line() as show:
        gone = plane.prune(
            older_than=seconds,
            only=only or (),
            dry_run=dry_run,
            on_progress=lambda so_far: show(_in_words(so_far)),
        )
    verb = "Would delete" if dry_run else "Deleted"
    print_outcome(gone, f"{verb} {_in_words(gone)}.", as_json=as_json)


def _in_words(gone: PruneResponse) -> str:
    return (
        f"{counted(gone.feedback, 'rating')}, {counted(gone.traces, 'production trace')} and "
        f"{counted(gone.experiments, 'experiment')} with {counted(gone.runs, 'run')}"
    )
