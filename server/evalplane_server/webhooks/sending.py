"""Empties the outbox. Servers share the work by pushing a taken event's due time ahead."""

import asyncio
import base64
import hmac
import ipaddress
import time
from collections.abc import Sequence

from sqlalchemy import delete, select, update

from evalplane_server.background import every, log
from evalplane_server.db import NOW, Database, Row, Transaction, among
from evalplane_server.webhooks.catalog import POSTED
from evalplane_server.webhooks.tables import outbox, webhooks

TIMEOUT_SECONDS = 10
RETRY_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 28_800, 28_800)
_AT_ONCE = 50


async def run(db: Database) -> None:
    wake = asyncio.Event()
    with db.signals.subscribed(POSTED, wake.set):
        await every(2, lambda: send_due(db), wake)


async def send_due(db: Database) -> None:
    while await db.read(_due_ids) and (events := await db.write(_take)):
        failures = await asyncio.gather(*map(_send, events))
        await db.write(_settle, list(zip(events, failures, strict=True)))


def is_off_limits(address: str) -> bool:
    """Link-local addresses are where clouds keep their machines' credentials."""
    ip = ipaddress.ip_address(address)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_link_local


def _due_ids(tx: Transaction) -> Sequence[int]:
    due = select(outbox.c.id).where(outbox.c.due_at <= tx.now())
    return tx.scalars(due.order_by(outbox.c.due_at).limit(_AT_ONCE))


def _take(tx: Transaction) -> Sequence[Row]:
    taking = update(outbox).where(among(outbox.c.id, "ids"), outbox.c.due_at <= NOW)
    taking = taking.values(due_at=NOW + 3 * TIMEOUT_SECONDS).returning(outbox.c.id)
    ids = tx.scalars(taking, ids=_due_ids(tx))
    events = select(outbox, webhooks.c.url, webhooks.c.secret).join(webhooks)
    return tx.all(events.where(among(outbox.c.id, "ids")).order_by(outbox.c.id), ids=ids)


async def _send(event: Row) -> str:
    """Return why it failed, or nothing. An answer's body is never read."""
    import httpx  # slow to import

    sent_at = str(int(time.time()))
    signature = hmac.digest(
        event.secret, f"{event.event_id}.{sent_at}.{event.body}".encode(), "sha256"
    )
    headers = {
        "content-type": "application/json",
        "webhook-id": event.event_id,
        "webhook-timestamp": sent_at,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(httpx.URL(event.url).host, None)
            if any(is_off_limits(str(entry[4][0])) for entry in found):
                return "its host is link-local"
            client = await asyncio.to_thread(httpx.AsyncClient, timeout=None, trust_env=False)
            async with (
                client,
                client.stream("POST", event.url, content=event.body, headers=headers) as answer,
            ):
                return "" if answer.is_success else f"HTTP {answer.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as failure:
        return type(failure).__name__


def _settle(tx: Transaction, outcomes: Sequence[tuple[Row, str]]) -> None:
    for event, failure in sorted(outcomes, key=lambda outcome: outcome[0].webhook_id):
        tx.execute(update(webhooks).filter_by(id=event.webhook_id).values(last_failure=failure))
        if failure and event.tries < len(RETRY_SECONDS):
            later = {"tries": event.tries + 1, "due_at": NOW + RETRY_SECONDS[event.tries]}
            tx.execute(update(outbox).filter_by(id=event.id).values(later))
            continue
        if failure:
            log.warning("webhook %d: gave up on %s: %s", event.webhook_id, event.event_id, failure)
        tx.execute(delete(outbox).filter_by(id=event.id))
