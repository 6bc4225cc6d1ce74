"""Empties the outbox. Servers share the work by pushing a taken event's due time ahead."""

import asyncio
import base64
import contextlib
import hmac
import ipaddress
import time
from collections.abc import Sequence

from sqlalchemy import delete, select, update

from evalplane.errors import Unavailable
from evalplane_server.background import every, log
from evalplane_server.db import NOW, Database, Row, Transaction
from evalplane_server.webhooks.catalog import POSTED
from evalplane_server.webhooks.tables import outbox, webhooks

TIMEOUT_SECONDS = 10
RETRY_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 28_800, 28_800)


async def run(db: Database) -> None:
    """One event at a time for each webhook, so that a slow receiver holds up only its own."""
    wake = asyncio.Event()
    sending: dict[int, asyncio.Task[None]] = {}

    async def deliver(webhook_id: int) -> None:
        try:
            with contextlib.suppress(Unavailable):
                while event := await db.write(_take, webhook_id):
                    await db.write(_settle, event, await _send(event))
        finally:
            del sending[webhook_id]

    async def start_due() -> None:
        for webhook_id in await db.read(_with_due_events):
            if webhook_id not in sending:
                sending[webhook_id] = asyncio.create_task(deliver(webhook_id))

    try:
        with db.signals.subscribed(POSTED, wake.set):
            await every(2, start_due, wake)
    finally:
        for task in sending.values():
            task.cancel()


def is_off_limits(address: str) -> bool:
    """Link-local addresses are where clouds keep their machines' credentials."""
    ip = ipaddress.ip_address(address)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_link_local


def _with_due_events(tx: Transaction) -> Sequence[int]:
    return tx.scalars(select(outbox.c.webhook_id).where(outbox.c.due_at <= tx.now()).distinct())


def _take(tx: Transaction, webhook_id: int) -> Row | None:
    due = select(outbox, webhooks.c.url, webhooks.c.secret).join(webhooks)
    due = due.where(outbox.c.webhook_id == webhook_id, outbox.c.due_at <= NOW).order_by(outbox.c.id)
    if event := tx.first(due.limit(1).with_for_update(of=outbox, skip_locked=True)):
        tx.execute(update(outbox).filter_by(id=event.id).values(due_at=NOW + 3 * TIMEOUT_SECONDS))
    return event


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


def _settle(tx: Transaction, event: Row, failure: str) -> None:
    tx.execute(update(webhooks).filter_by(id=event.webhook_id).values(last_failure=failure))
    if failure and event.tries < len(RETRY_SECONDS):
        later = {"tries": event.tries + 1, "due_at": NOW + RETRY_SECONDS[event.tries]}
        tx.execute(update(outbox).filter_by(id=event.id).values(later))
        return
    if failure:
        log.warning("webhook %d: gave up on %s: %s", event.webhook_id, event.event_id, failure)
    tx.execute(delete(outbox).filter_by(id=event.id))
