"""An import streams into an upload, and joins its dataset whole or not at all."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

from sqlalchemy import delete, insert, select

from evalplane.errors import InvalidInput, Unavailable, WrongState
from evalplane.free_text import storable
from evalplane.v1 import datasets_pb2 as pb
from evalplane_server.access import Caller, Role, audit, retries
from evalplane_server.datasets import catalog, merging
from evalplane_server.datasets.intake import Intake
from evalplane_server.datasets.tables import uploaded_items, uploads
from evalplane_server.db import NOW, Database, Transaction

ABANDONED_SECONDS = 24 * 3600


async def import_items(
    db: Database, caller: Caller, requests: AsyncIterator[pb.ImportItemsRequest]
) -> pb.ImportItemsResponse:
    request = await anext(requests, None)
    if request is None or not request.HasField("target"):
        raise InvalidInput("the first message of an import must have its target")
    target = request.target
    upload_id, fraction = await db.write(_begin, caller, target)
    intake = Intake(caller, storable(target.source, 200), fraction)
    try:
        await _upload(db, upload_id, intake, request, requests)
        return await db.write(_finish, target, upload_id, intake)
    except BaseException:
        with contextlib.suppress(Unavailable):
            await db.write(_discard, upload_id)
        raise


async def _upload(
    db: Database,
    upload_id: int,
    intake: Intake,
    request: pb.ImportItemsRequest | None,
    later: AsyncIterator[pb.ImportItemsRequest],
) -> None:
    """Each message is checked while the database stores the one before."""
    storing = None
    try:
        while request is not None:
            rows = await asyncio.to_thread(intake.rows, upload_id, request.items)
            if storing:
                await asyncio.shield(storing)
            if rows:
                storing = asyncio.create_task(db.write(_gather, rows))
            if request.last:
                return
            request = await anext(later, None)
        # A client that vanished looks the same as one that finished.
        raise InvalidInput("the import ended without a message that says last; nothing was added")
    finally:
        # Also before a discard, which would miss the rows that are on their way.
        if storing:
            await asyncio.shield(storing)


async def add_items(
    db: Database, caller: Caller, request: pb.AddItemsRequest
) -> pb.AddItemsResponse:
    async def whole() -> AsyncIterator[pb.ImportItemsRequest]:
        target = pb.ImportTarget(dataset=request.dataset, request_id=request.request_id)
        yield pb.ImportItemsRequest(target=target, items=request.items, last=True)

    imported = await import_items(db, caller, whole())
    return pb.AddItemsResponse(dataset=imported.dataset, changes=imported.changes)


def discard_abandoned(tx: Transaction) -> None:
    """Clear the uploads of servers that were killed midway."""
    old = uploads.c.started_at < NOW - ABANDONED_SECONDS
    for upload_id in tx.scalars(select(uploads.c.id).where(old)):
        _discard(tx, upload_id)


def _begin(tx: Transaction, caller: Caller, target: pb.ImportTarget) -> tuple[int, float]:
    """Refuse a bad target before any item travels. Return the upload's id and holdout fraction."""
    fraction = 0.0
    if target.subject and not catalog.look_up(tx, caller.project_id, target.dataset):
        caller.require(Role.ADMIN, to=f'create the dataset "{target.dataset}"')
    else:
        dataset = catalog.find(tx, caller.project_id, target.dataset)
        catalog.check_usable(dataset, target.subject)
        fraction = dataset.holdout_fraction
    if target.HasField("holdout_fraction"):
        caller.require(Role.ADMIN, to="set a holdout fraction")
        fraction = catalog.check_fraction(target.holdout_fraction)
    return tx.scalar(insert(uploads).values(started_at=NOW).returning(uploads.c.id)), fraction


def _gather(tx: Transaction, rows: Sequence[Sequence[Any]]) -> None:
    tx.insert_rows(uploaded_items, rows)


def _finish(
    tx: Transaction, target: pb.ImportTarget, upload_id: int, intake: Intake
) -> pb.ImportItemsResponse:
    caller = intake.caller
    if not tx.execute(delete(uploads).where(uploads.c.id == upload_id)).rowcount:
        raise WrongState("the import took over a day and was discarded; nothing was added")

    def first_time() -> pb.ImportItemsResponse:
        if target.subject and not catalog.look_up(tx, caller.project_id, target.dataset):
            catalog.add(tx, caller.project_id, target.dataset, target.subject, 0)
        dataset = catalog.lock(tx, caller.project_id, target.dataset)
        catalog.check_usable(dataset, target.subject)
        if target.HasField("holdout_fraction"):
            catalog.change(tx, dataset, holdout_fraction=target.holdout_fraction)
        changes = merging.merge(tx, dataset, upload_id, intake)
        detail = f"{changes.added:,} added, {changes.replaced:,} replaced"
        audit.record(tx, caller, "items.add", f"dataset {dataset.name}", detail)
        return pb.ImportItemsResponse(
            dataset=catalog.get(tx, caller.project_id, dataset.name), changes=changes
        )

    body_hash = intake.body_hash.digest()
    answer = retries.once(tx, caller, target, pb.ImportItemsResponse, first_time, body_hash)
    _discard(tx, upload_id)
    return answer


def _discard(tx: Transaction, upload_id: int) -> None:
    tx.execute(delete(uploads).where(uploads.c.id == upload_id))
    tx.execute(delete(uploaded_items).where(uploaded_items.c.upload_id == upload_id))
