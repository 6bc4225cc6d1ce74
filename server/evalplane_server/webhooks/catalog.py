"""Setting webhooks, and putting events in their outbox."""

import base64
import json
import secrets
from collections.abc import Mapping
from urllib.parse import urlsplit

from sqlalchemy import delete, func, insert, select

from evalplane.connection import is_loopback
from evalplane.errors import InvalidInput, LimitExceeded, NotFound
from evalplane.free_text import quoted
from evalplane.v1 import webhooks_pb2 as pb
from evalplane_server.access import Caller, audit, retries
from evalplane_server.db import NOW, Transaction
from evalplane_server.fields import timestamp
from evalplane_server.webhooks.tables import outbox, webhooks

EVENTS = ("proposal.waiting", "proposal.promoted", "proposal.rejected", "proposal.rolled_back")
MOST_WEBHOOKS = 20

# The topic: the outbox has a new event.
POSTED = "outbox"


def create(
    tx: Transaction, caller: Caller, request: pb.CreateWebhookRequest
) -> pb.CreateWebhookResponse:
    host = _checked_host(request.url, request.insecure)
    if unknown := sorted(set(request.events) - set(EVENTS)):
        raise InvalidInput(f"there is no event {quoted(unknown[0])}; there are {', '.join(EVENTS)}")

    def first_time() -> pb.CreateWebhookResponse:
        if len(list_webhooks(tx, caller.project_id)) >= MOST_WEBHOOKS:
            raise LimitExceeded(f"a project may have {MOST_WEBHOOKS} webhooks; delete one")
        secret = secrets.token_bytes(32)
        row = insert(webhooks).values(
            project_id=caller.project_id,
            url=request.url,
            events=" ".join(event for event in EVENTS if event in (request.events or EVENTS)),
            secret=secret,
            last_failure="",
            created_at=NOW,
        )
        webhook_id = tx.scalar(row.returning(webhooks.c.id))
        # The host alone, because a URL's path is often a secret too.
        audit.record(tx, caller, "webhook.create", f"webhook {webhook_id}", host)
        (webhook,) = (w for w in list_webhooks(tx, caller.project_id) if w.id == webhook_id)
        return pb.CreateWebhookResponse(
            webhook=webhook, secret=f"whsec_{base64.b64encode(secret).decode()}"
        )

    return retries.once(tx, caller, request, pb.CreateWebhookResponse, first_time)


def list_webhooks(tx: Transaction, project_id: int) -> list[pb.Webhook]:
    unsent = select(func.count()).where(outbox.c.webhook_id == webhooks.c.id).scalar_subquery()
    query = select(webhooks, unsent.label("unsent")).where(webhooks.c.project_id == project_id)
    return [
        pb.Webhook(
            id=row.id,
            url=row.url,
            events=row.events.split(),
            unsent=row.unsent,
            last_failure=row.last_failure,
            created_at=timestamp(row.created_at),
        )
        for row in tx.all(query.order_by(webhooks.c.id))
    ]


def remove(tx: Transaction, caller: Caller, webhook_id: int) -> None:
    if not tx.execute(
        delete(webhooks).filter_by(project_id=caller.project_id, id=webhook_id)
    ).rowcount:
        raise NotFound(f"there is no webhook {webhook_id}; see `evalplane webhook list`")
    audit.record(tx, caller, "webhook.delete", f"webhook {webhook_id}")


def post(tx: Transaction, project_id: int, event: str, data: Mapping[str, object]) -> None:
    """In the decision's own transaction, so that there is neither without the other."""
    own = select(webhooks.c.id, webhooks.c.events).where(webhooks.c.project_id == project_id)
    for webhook_id, events in tx.all(own.with_for_update(read=True, key_share=True)):
        if event in events.split():
            at = timestamp(tx.now())
            body = json.dumps({"type": event, "timestamp": at and at.ToJsonString(), "data": data})
            event_id = f"msg_{secrets.token_hex(16)}"
            tx.execute(
                insert(outbox).values(
                    webhook_id=webhook_id, event_id=event_id, body=body, tries=0, due_at=NOW
                )
            )
            tx.announce(POSTED)


def _checked_host(url: str, insecure: bool) -> str:
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable()
    except ValueError:
        is_usable = False
    if not (is_usable and parts.hostname and len(url) <= 2000):
        raise InvalidInput("a webhook needs an http or https URL of up to 2,000 characters")
    if parts.scheme == "http" and not (is_loopback(parts.hostname) or insecure):
        raise InvalidInput("events would cross the network as plain text; use https, or --insecure")
    return parts.hostname
