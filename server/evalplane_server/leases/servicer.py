from collections.abc import AsyncIterator

from evalplane.v1 import leases_pb2 as pb
from evalplane_server.access import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.leases import holdings
from evalplane_server.leases.conversation import Conversations
from evalplane_server.paging import Page


class LeaseServicer:
    service = pb.DESCRIPTOR.services_by_name["LeaseService"]

    def __init__(self, db: Database, conversations: Conversations) -> None:
        self._db = db
        self._conversations = conversations

    @allow(Role.WORKER)
    def Work(
        self, frames: AsyncIterator[pb.WorkerFrame], caller: Caller
    ) -> AsyncIterator[pb.ServerFrame]:
        return self._conversations.hold(caller.project_id, frames)

    @allow(Role.PROPOSER)
    async def ListWorkers(
        self, request: pb.ListWorkersRequest, caller: Caller
    ) -> pb.ListWorkersResponse:
        return await self._db.read(holdings.list_workers, caller.project_id, Page.of(request))
