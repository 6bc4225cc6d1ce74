from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.records import print_json, record
from evalplane.cli.tables import print_fields, print_outcome
from evalplane.cli.terminal import tell

verbs = typer.Typer()


@verbs.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME")], as_json: options.Json = False
) -> None:
    """Make a project and print its admin key, this once."""
    with connect() as plane:
        created = plane.create_project(name)
    print_outcome(created, created.secret, as_json=as_json)
    tell(f"That key, as EVALPLANE_API_KEY, is the admin of {created.project.name}.")


@verbs.command()
def show(as_json: options.Json = False) -> None:
    """Show the project and the key in use."""
    with connect() as plane:
        own = plane.get_project()
    if as_json:
        print_json(own)
        return
    print_fields(
        {
            "project": own.project.name,
            "key": f"{own.key.id} ({own.key.name})",
            "roles": ", ".join(record(own.key)["roles"]),
        }
    )
