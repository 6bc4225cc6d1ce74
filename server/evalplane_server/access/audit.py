"""The audit log: who did what to what, and when. It holds nothing sealed."""

from typing import Protocol

from sqlalchemy import insert, select

from evalplane.errors import InvalidInput
from evalplane.free_text import storable
from evalplane.v1 import projects_pb2 as pb
from evalplane_server.access.tables import audit_events
from evalplane_server.db import NOW, Transaction
from evalplane_server.fields import timestamp
from evalplane_server.paging import LARGEST_SIZE, Page


class Actor(Protocol):
    @property
    def project_id(self) -> int: ...

    @property
    def actor(self) -> str: ...


def record(tx: Transaction, caller: Actor, action: str, target: str, detail: str = "") -> None:
    tx.execute(
        insert(audit_events).values(
            project_id=caller.project_id,
            at=NOW,
            actor=caller.actor,
            action=action,
            target=storable(target),
            detail=storable(detail),
        )
    )


def list_events(
    tx: Transaction, project_id: int, request: pb.ListAuditEventsRequest
) -> pb.ListAuditEventsResponse:
    page = Page.of(request)
    query = select(audit_events).where(audit_events.c.project_id == project_id)
    if len(request.targets) > LARGEST_SIZE:
        raise InvalidInput(f"ask for at most {LARGEST_SIZE:,} targets")
    if request.targets:
        query = query.where(audit_events.c.target.in_(list(map(storable, request.targets))))
    rows = tx.all(page.narrow(query, audit_events.c.id, newest_first=True))
    rows, token = page.cut(rows, lambda row: row.id, lambda row: len(row.detail.encode()))
    events = [
        pb.AuditEvent(
            id=row.id,
            at=timestamp(row.at),
            actor=row.actor,
            action=row.action,
            target=row.target,
            detail=row.detail,
        )
        for row in rows
    ]
    return pb.ListAuditEventsResponse(events=events, next_page_token=token)
