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
    """Replace a subject's policy, or the project's. An empty file takes it away."""
    source = file or project
    if not source or bool(subject) == bool(project):
        raise typer.BadParameter("give either SUBJECT FILE or --project FILE")
    toml = read_text(source)
    with connect() as plane:
        try:
            policy = plane.set_policy(subject, toml)
        except InvalidInput as error:
            raise InvalidInput(f"{name_of(source)} was not applied: {error}") from None
    done = "Set" if policy.toml.strip() else "Removed"
    print_outcome(policy, f"{done} the policy of {subject or 'the project'}.", as_json=as_json)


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
