from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.records import print_json
from evalplane.cli.tables import Prose, Row, print_list
from evalplane.cli.terminal import say, tell
from evalplane.cli.user_code import running_user_code, worker_arguments
from evalplane.client import Client
from evalplane.v1.leases_pb2 import Worker


def command(
    target: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:FUNCTION", help="Such as agent:answer or src/agent.py:answer; or list."
        ),
    ],
    subjects: Annotated[
        list[str] | None,
        typer.Option("--subject", metavar="SUBJECT", help="Whose runs to serve. Repeatable."),
    ] = None,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    pool: Annotated[
        str, typer.Option(metavar="NAME", help="Serve only this pool's experiments.")
    ] = "default",
    grace: Annotated[
        str, typer.Option(metavar="DURATION", help="How long runs may finish when stopping.")
    ] = "60s",
    code_revision: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Recorded on each run.")
    ] = None,
    worker_id: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Must be unique to this process.")
    ] = None,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """Serve runs with your function, until Ctrl-C or SIGTERM.

    `evalplane worker list` shows the workers that are connected.
    """
    if target == "list":
        with Client() as plane:
            none = "No worker is connected."
            print_list(plane.list_workers(), _row, none=none, limit=limit, as_json=as_json)
        return
    if not subjects:
        raise typer.BadParameter("name at least one subject to serve", param_hint="--subject")
    grace_seconds = options.seconds(grace, "--grace")
    worker = Client().eval_worker(
        subjects=subjects,
        pool=pool,
        code_revision=code_revision,
        worker_id=worker_id,
        **worker_arguments(target, grade, concurrency),
    )
    with running_user_code():
        worker.start()
        tell(f"Serving {', '.join(subjects)} in pool {pool}. Ctrl-C stops.")
        worker.run_until_signalled(grace_seconds)
    summary = worker.summary
    counts = {"claimed": summary.claimed, "completed": summary.completed, "failed": summary.failed}
    if as_json:
        print_json(counts)
    else:
        say(", ".join(f"{count:,} {word}" for word, count in counts.items()))


def _row(worker: Worker) -> Row:
    return {
        "worker": worker.worker_id,
        "pool": worker.pool,
        "runs": worker.claims,
        "of experiments": Prose(", ".join(str(held.experiment_id) for held in worker.holdings)),
        "subjects": Prose(", ".join(worker.subjects)),
        "revision": worker.code_revision,
    }
