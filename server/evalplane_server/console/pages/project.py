"""The project's workers and its audit log."""

from collections.abc import Sequence

from starlette.responses import Response

from evalplane.v1.leases_pb2 import ListWorkersRequest
from evalplane.v1.projects_pb2 import AuditEvent, ListAuditEventsRequest
from evalplane_server.console.visit import Visit

_LATEST_EVENTS = 15


async def show_workers(visit: Visit) -> Response:
    listed = await visit.ask(ListWorkersRequest(page_token=visit.asked("page")))
    return await visit.show("workers.html", listed=listed)


async def show_audit_log(visit: Visit) -> Response:
    listed = await visit.ask(ListAuditEventsRequest(page_size=50, page_token=visit.asked("page")))
    return await visit.show("audit.html", listed=listed)


async def events_about(visit: Visit, targets: Sequence[str]) -> Sequence[AuditEvent]:
    """None for a role that may not read the log."""
    if not visit.may("ListAuditEvents"):
        return []
    request = ListAuditEventsRequest(targets=targets, page_size=_LATEST_EVENTS)
    return list((await visit.ask(request)).events)
