import json
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.files import read_json
from evalplane.cli.records import print_json
from evalplane.cli.tables import (
    Figure,
    Prose,
    Row,
    local_time,
    print_fields,
    print_list,
    print_outcome,
)
from evalplane.cli.terminal import say
from evalplane.v1.versions_pb2 import Version

verbs = typer.Typer()

Named = Annotated[str, typer.Argument(metavar="VERSION", help="A number, live or latest.")]


@verbs.command()
def create(
    subject: options.Subject,
    file: Annotated[str, typer.Argument(metavar="FILE", help="JSON, or - for stdin.")],
    live: Annotated[bool, typer.Option("--live", help="Make it the live version.")] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What changed.")] = "",
    as_json: options.Json = False,
) -> None:
    """Store a file as the subject's next version, and print its number."""
    content = read_json(file)
    with connect() as plane:
        version = plane.create_version(subject, content, live=live, note=note)
    print_outcome(version, str(version.number), as_json=as_json)


@verbs.command("list")
def list_versions(
    subject: options.Subject, limit: options.Limit = None, as_json: options.Json = False
) -> None:
    """List a subject's versions, newest first."""
    with connect() as plane:
        versions = plane.list_versions(subject)
        print_list(versions, _row, none="No versions.", limit=limit, as_json=as_json)


@verbs.command()
def show(subject: options.Subject, version: Named = "live", as_json: options.Json = False) -> None:
    """Show a version and its content."""
    with connect() as plane:
        found = plane.get_version(subject, version)
    if as_json:
        print_json(found)
        return
    print_fields({**_row(found), "version": found.id})
    say()
    for line in json.dumps(json.loads(found.content_json), indent=2, ensure_ascii=False).split(
        "\n"
    ):
        say(line)


@verbs.command()
def set_live(
    subject: options.Subject,
    version: Named,
    reason: options.Reason = "",
    as_json: options.Json = False,
) -> None:
    """Make a version live, on no evidence. Audited."""
    with connect() as plane:
        live = plane.set_live_version(subject, version, reason=reason)
    print_outcome(live, f"{live.id} is live.", as_json=as_json)


def _row(version: Version) -> Row:
    return {
        "version": Figure(version.number),
        "live": "yes" if version.live else "",
        "created": local_time(version.created_at),
        "by": Prose(version.created_by),
        "note": Prose(version.note),
    }
