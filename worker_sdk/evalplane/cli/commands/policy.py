from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.files import name_of, read_text
from evalplane.cli.records import print_json
from evalplane.cli.tables import print_outcome
from evalplane.cli.terminal import say
from evalplane.errors import InvalidInput

verbs = typer.Typer()


@verbs.command("set")
def set_policy(
    subject: Annotated[str | None, typer.Argument(metavar="SUBJECT")] = None,
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="TOML; - is stdin.")] = None,
    project: Annotated[
        str | None, typer.Option(metavar="FILE", help="Set the project's policy instead.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Replace a subject's policy, or the project's."""
    source = file or project
    if not source or bool(subject) == bool(project):
        raise typer.BadParameter("give either SUBJECT FILE or --project FILE")
    toml = read_text(source)
    if not toml.strip():
        raise InvalidInput(f"{name_of(source)} is empty; to have no policy, use `policy remove`")
    with connect() as plane:
        try:
            policy = plane.set_policy(subject, toml)
        except InvalidInput as error:
            raise InvalidInput(f"{name_of(source)} was not applied: {error}") from None
    print_outcome(policy, f"Set the policy of {subject or 'the project'}.", as_json=as_json)


@verbs.command()
def remove(
    subject: Annotated[str | None, typer.Argument(metavar="SUBJECT")] = None,
    project: Annotated[bool, typer.Option("--project", help="The project's instead.")] = False,
    as_json: options.Json = False,
) -> None:
    """Take a subject's own keys away, or the project's."""
    if bool(subject) == project:
        raise typer.BadParameter("give either SUBJECT or --project")
    with connect() as plane:
        plane.get_policy(subject)  # a mistyped subject is an error
        policy = plane.set_policy(subject, "")
    print_outcome(policy, f"Removed the policy of {subject or 'the project'}.", as_json=as_json)


@verbs.command()
def show(
    subject: Annotated[
        str | None, typer.Argument(metavar="SUBJECT", help="Default: the project.")
    ] = None,
    as_set: Annotated[
        bool, typer.Option("--as-set", help="Only what was set, as it was written.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Print the policy in force, with the project's keys and the defaults filled in."""
    with connect() as plane:
        policy = plane.get_policy(subject)
    if as_json:
        print_json(policy)
        return
    for line in (policy.toml if as_set else policy.effective_toml).splitlines():
        say(line.expandtabs())
