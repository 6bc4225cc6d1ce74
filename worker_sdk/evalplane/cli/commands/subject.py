import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.tables import Row, print_list
from evalplane.v1.versions_pb2 import Subject

verbs = typer.Typer()


@verbs.command("list")
def list_subjects(limit: options.Limit = None, as_json: options.Json = False) -> None:
    """List subjects and their live versions."""
    with connect() as plane:
        print_list(plane.list_subjects(), _row, none="No subjects.", limit=limit, as_json=as_json)


def _row(subject: Subject) -> Row:
    live = f"v{subject.live_version}" if subject.HasField("live_version") else "none"
    return {"subject": subject.name, "versions": subject.versions, "live": live}
