from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.records import record
from evalplane.cli.tables import Figure, Prose, Row, local_time, print_list, print_outcome
from evalplane.v1.projects_pb2 import Key

verbs = typer.Typer()


@verbs.command()
def create(
    roles: Annotated[
        list[str],
        typer.Option(
            "--role", metavar="ROLE", help="app, worker, proposer, approver or admin. Repeatable."
        ),
    ],
    name: Annotated[str, typer.Option(metavar="TEXT", help="Who or what holds it.")] = "",
    as_json: options.Json = False,
) -> None:
    """Make a key and print it, this once."""
    with connect() as plane:
        created = plane.create_key(roles, name=name)
    print_outcome(created, created.secret, as_json=as_json)


@verbs.command("list")
def list_keys(limit: options.Limit = None, as_json: options.Json = False) -> None:
    """List keys, without their secrets."""
    with connect() as plane:
        print_list(plane.list_keys(), _row, none="No keys.", limit=limit, as_json=as_json)


@verbs.command()
def revoke(
    key_id: Annotated[
        int,
        typer.Argument(metavar="ID", min=1, max=options.LARGEST_ID, help="As `key list` shows it."),
    ],
    as_json: options.Json = False,
) -> None:
    """Refuse a key from now on, on open streams too."""
    with connect() as plane:
        key = plane.revoke_key(key_id)
    print_outcome(key, f"Revoked key {key.id} ({key.name}).", as_json=as_json)


def _row(key: Key) -> Row:
    return {
        "id": Figure(key.id),
        "name": Prose(key.name),
        "roles": Prose(", ".join(record(key)["roles"])),
        "starts with": key.prefix,
        "created": local_time(key.created_at),
        "revoked": "yes" if key.HasField("revoked_at") else "",
    }
