from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.tables import Figure, Prose, Row, print_list, print_outcome
from evalplane.v1.traces_pb2 import Price, SetPriceResponse

verbs = typer.Typer()

Model = Annotated[str, typer.Argument(metavar="MODEL", help="As spans name it.")]


@verbs.command("set")
def set_price(
    model: Model,
    input: Annotated[float, typer.Option(min=0, metavar="USD")],
    output: Annotated[float, typer.Option(min=0, metavar="USD")],
    cached_input: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Default: as --input.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Set a model's price per million tokens, for spans that arrive from now on."""
    with connect() as plane:
        price = plane.set_price(model, input=input, output=output, cached_input=cached_input)
    line = f"{model} costs ${input:g} in and ${output:g} out, per million tokens."
    print_outcome(price, line, as_json=as_json)


@verbs.command("list")
def list_prices(limit: options.Limit = None, as_json: options.Json = False) -> None:
    """List the prices that this project has set, in US dollars per million tokens."""
    with connect() as plane:
        none = "No prices are set, so the built-in list applies."
        print_list(plane.list_prices(), _row, none=none, limit=limit, as_json=as_json)


@verbs.command()
def remove(model: Model, as_json: options.Json = False) -> None:
    """Go back to the built-in list for a model."""
    with connect() as plane:
        plane.remove_price(model)
    print_outcome(SetPriceResponse(), f"Removed the price of {model}.", as_json=as_json)


def _row(price: Price) -> Row:
    return {
        "model": Prose(price.model),
        "input": Figure(f"{price.input:g}"),
        "cached input": Figure(f"{price.cached_input:g}" if price.HasField("cached_input") else ""),
        "output": Figure(f"{price.output:g}"),
    }
