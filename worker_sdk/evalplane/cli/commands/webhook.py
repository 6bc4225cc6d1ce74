from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.tables import Figure, Prose, Row, print_list, print_outcome
from evalplane.cli.terminal import tell
from evalplane.v1.webhooks_pb2 import DeleteWebhookResponse, Webhook

verbs = typer.Typer()


@verbs.command()
def create(
    url: Annotated[str, typer.Argument(metavar="URL", help="https, or http to loopback.")],
    events: Annotated[
        list[str] | None,
        typer.Option(
            "--event", metavar="EVENT", help="Such as proposal.waiting. Repeatable. Default: all."
        ),
    ] = None,
    insecure: Annotated[bool, typer.Option("--insecure", help="Allow http to any host.")] = False,
    as_json: options.Json = False,
) -> None:
    """Add a webhook and print its signing secret, this once."""
    with connect() as plane:
        created = plane.create_webhook(url, events=events or (), insecure=insecure)
    tell(f"Webhook {created.webhook.id} gets {', '.join(created.webhook.events)}.")
    print_outcome(created, created.secret, as_json=as_json)


@verbs.command("list")
def list_webhooks(limit: options.Limit = None, as_json: options.Json = False) -> None:
    """List webhooks, with what each has yet to be sent."""
    with connect() as plane:
        print_list(plane.list_webhooks(), _row, none="No webhooks.", limit=limit, as_json=as_json)


@verbs.command()
def delete(webhook_id: options.Id, as_json: options.Json = False) -> None:
    """Remove a webhook and its unsent events."""
    with connect() as plane:
        plane.delete_webhook(webhook_id)
    print_outcome(DeleteWebhookResponse(), f"Deleted webhook {webhook_id}.", as_json=as_json)


def _row(webhook: Webhook) -> Row:
    return {
        "id": Figure(webhook.id),
        "url": Prose(webhook.url),
        "events": Prose(", ".join(webhook.events)),
        "unsent": webhook.unsent,
        "last failure": Prose(webhook.last_failure),
    }
