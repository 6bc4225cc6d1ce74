"""Reading items, archiving them and marking them required."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from sqlalchemy import func, select, update

from evalplane.errors import InvalidInput, NotFound
from evalplane.free_text import check_label
from evalplane.v1 import datasets_pb2 as pb
from evalplane_server.access import Caller, Sight, audit
from evalplane_server.datasets import catalog
from evalplane_server.datasets.tables import items
from evalplane_server.db import Database, Transaction, among
from evalplane_server.fields import counted
from evalplane_server.paging import Page

MESSAGE_COLUMNS = (
    items.c.id,
    items.c.label,
    items.c.split,
    items.c.required,
    items.c.tags,
    items.c.input_json,
    items.c.expected_json,
)


def message(columns: Sequence[Any]) -> pb.Item:
    number, label, split, required, tags, input_json, expected_json = columns
    return pb.Item(
        number=number,
        id=label,
        split=split,
        required=required,
        tags=tags.split("\n")[1:-1] if tags else None,
        input_json=input_json,
        expected_json=expected_json,
    )


def pack_tags(tags: Sequence[str]) -> str:
    return "\n".join(["", *(check_label(tag, "the tag") for tag in tags), ""]) if tags else ""


def by_number(tx: Transaction, sight: Sight, numbers: Sequence[int]) -> dict[int, pb.Item]:
    rows = tx.all(select(*MESSAGE_COLUMNS).where(among(items.c.id, "ids")), ids=numbers)
    for split in {row.split for row in rows}:
        sight.require(split, "these items")
    return {row.id: message(row) for row in rows}


def list_items(tx: Transaction, sight: Sight, request: pb.ListItemsRequest) -> pb.ListItemsResponse:
    """Every page shows the dataset as it stood at the first, whose revision the token carries."""
    dataset = catalog.find(tx, sight.project_id, request.dataset)
    page = Page.of(request, key_parts=2)
    revision = page.after[0] if page.after else dataset.revision
    query = select(items.c.id, items.c.size).where(
        items.c.dataset_id == dataset.id,
        items.c.split.in_(sight.splits(request.split)),
        items.c.added_in <= revision,
        items.c.retired_in.is_(None) | (items.c.retired_in > revision),
    )
    if request.tag:
        # Not LIKE, which ignores letter case on SQLite.
        query = query.where(
            func.replace(items.c.tags, pack_tags([request.tag]), "") != items.c.tags
        )
    rows = tx.all(page.narrow(query, items.c.id))
    rows, token = page.cut(rows, lambda row: f"{revision}.{row.id}", lambda row: row.size)
    numbers = [number for number, _ in rows]
    found = by_number(tx, sight, numbers)
    return pb.ListItemsResponse(items=map(found.__getitem__, numbers), next_page_token=token)


async def export(
    db: Database, sight: Sight, request: pb.ExportItemsRequest
) -> AsyncIterator[pb.ExportItemsResponse]:
    paged = pb.ListItemsRequest(dataset=request.dataset, split=request.split, page_size=Page().size)
    while True:
        page = await db.read(list_items, sight, paged)
        yield pb.ExportItemsResponse(items=page.items)
        if not page.next_page_token:
            return
        paged.page_token = page.next_page_token


def update_items(tx: Transaction, caller: Caller, request: pb.UpdateItemsRequest) -> pb.Dataset:
    dataset = catalog.lock(tx, caller.project_id, request.dataset)
    values: dict[str, object]
    if request.archive:
        action, values = "items.archive", {"retired_in": dataset.revision + 1}
    elif request.HasField("required"):
        action = "items.require" if request.required else "items.unrequire"
        values = {"required": request.required}
    else:
        raise InvalidInput("say what to do with the items: archive, or required")
    named = update(items).where(
        items.c.dataset_id == dataset.id, items.c.retired_in.is_(None), among(items.c.id, "ids")
    )
    changed = tx.scalars(named.values(values).returning(items.c.id), ids=list(request.items))
    if unknown := set(request.items) - set(changed):
        raise NotFound(
            f'the dataset "{dataset.name}" has no item number {min(unknown)}; nothing was changed'
        )
    catalog.close_revision(tx, dataset)
    audit.record(tx, caller, action, f"dataset {dataset.name}", counted(len(changed), "item"))
    return catalog.get(tx, caller.project_id, dataset.name)
