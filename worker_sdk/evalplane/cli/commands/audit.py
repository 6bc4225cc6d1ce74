from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.tables import Prose, Row, local_time, print_list
from evalplane.v1.projects_pb2 import AuditEvent

verbs = typer.Typer()


@verbs.command("list")
def list_events(
    targets: Annotated[
        list[str] | None,
        typer.Option("--target", metavar="TEXT", help="Such as 'proposal 7'. Repeatable."),
    ] = None,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List who did what, newest first."""
    with connect() as plane:
        events = plane.list_audit_events(*targets or ())
        print_list(events, _row, none="No events.", limit=limit, as_json=as_json)


def _row(event: AuditEvent) -> Row:
    return {
        "time": local_time(event.at),
        "actor": Prose(event.actor),
        "action": event.action,
        "target": Prose(f"{event.target}: {event.detail}" if event.detail else event.target),
    }
