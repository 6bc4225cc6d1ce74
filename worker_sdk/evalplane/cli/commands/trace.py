from enum import StrEnum
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.records import print_json, record
from evalplane.cli.tables import counted, print_list, print_outcome
from evalplane.cli.traces.text import print_trace, trace_row

verbs = typer.Typer()

TraceId = Annotated[str, typer.Argument(metavar="ID", help="As `trace list` shows it.")]


class Source(StrEnum):
    production = "production"
    experiment = "experiment"


@verbs.command("list")
def list_traces(
    subject: options.SubjectFilter = None,
    version: Annotated[str | None, typer.Option(metavar="V", help="With --subject.")] = None,
    source: Annotated[Source | None, typer.Option()] = None,
    experiment: Annotated[
        int | None, typer.Option(metavar="ID", min=1, max=options.LARGEST_ID)
    ] = None,
    run: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=options.LARGEST_ID, help="With --experiment."),
    ] = None,
    failed: Annotated[bool | None, typer.Option("--failed/--succeeded")] = None,
    session: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The root span's.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 2h.")] = None,
    unseal: options.Unseal = False,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List traces, latest first."""
    seconds = None if since is None else options.seconds(since, "--since")
    with connect() as plane:
        traces = plane.list_traces(
            subject=subject,
            version=version,
            source=source and source.value,
            experiment_id=experiment,
            run=run,
            failed=failed,
            session=session,
            name=name,
            since=seconds,
            unseal=unseal,
        )
        print_list(traces, trace_row, none="No traces.", limit=limit, as_json=as_json)


@verbs.command()
def show(
    trace_id: TraceId,
    full: Annotated[bool, typer.Option("--full", help="Shorten nothing.")] = False,
    unseal: options.Unseal = False,
    as_json: options.Json = False,
) -> None:
    """Show a trace's spans and its conversation."""
    with connect() as plane:
        found = plane.get_trace(trace_id, unseal=unseal)
    if as_json:
        print_json({"trace": record(found.trace), "spans": [record(s) for s in found.spans]})
    else:
        print_trace(found.trace, found.spans, full=full)


@verbs.command()
def add(
    trace_id: TraceId,
    dataset: Annotated[str, typer.Option(metavar="NAME")],
    expected_text: Annotated[str | None, typer.Option("--expected", metavar="TEXT")] = None,
    expected_json: Annotated[str | None, typer.Option(metavar="JSON")] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TEXT", help="Repeatable.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Add a trace's input to a dataset, as a dev item."""
    expected = options.text_or_json("expected", expected_text, expected_json)
    with connect() as plane:
        answer = plane.add_trace_item(trace_id, dataset=dataset, tags=tags or (), **expected)
    changes, size = answer.changes, counted(answer.dataset.dev_items, "dev item")
    outcome = "Added" if changes.added else "Replaced" if changes.replaced else "Kept"
    print_outcome(answer, f"{outcome} the item. {answer.dataset.name} has {size}.", as_json=as_json)
