from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.records import print_json
from evalplane.cli.terminal import say
from evalplane.client import Client


def command(
    url: Annotated[
        str | None,
        typer.Option(
            "--url",
            metavar="URL",
            envvar="EVALPLANE_CONSOLE_URL",
            help="Where a browser reaches the console, if through a proxy.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print a link that signs a browser in to the console with your key, once."""
    with Client() as plane:
        link = plane.create_sign_in_link(url)
    if as_json:
        print_json({"link": link})
    else:
        say(link)
