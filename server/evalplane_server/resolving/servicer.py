from collections.abc import AsyncIterator
from contextlib import aclosing

from evalplane.v1 import resolving_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.paging import Page
from evalplane_server.resolving import answering, watching


class ResolveServicer:
    service = pb.DESCRIPTOR.services_by_name["ResolveService"]

    def __init__(self, db: Database) -> None:
        self._db = db
        self._watching = watching.Watching(db)
        self._answering = answering.Answering(db)

    @allow(Role.APP, Role.PROPOSER)
    async def Resolve(self, request: pb.ResolveRequest, caller: Caller) -> pb.ResolveResponse:
        return await self._answering.resolve(caller, request)

    @allow(Role.APP, Role.PROPOSER)
    async def WatchLive(
        self, request: pb.WatchLiveRequest, caller: Caller
    ) -> AsyncIterator[pb.WatchLiveResponse]:
        async with aclosing(self._watching.watch_live(caller, request.subjects)) as changes:
            async for change in changes:
                yield change

    @allow(Role.APP, Role.PROPOSER)
    async def ListAgentWorkflows(
        self, request: pb.ListAgentWorkflowsRequest, caller: Caller
    ) -> pb.ListAgentWorkflowsResponse:
        made = await self._db.read(
            subjects.list_subjects, caller.project_id, Page.of(request), request.harness
        )
        return pb.ListAgentWorkflowsResponse(
            subjects=made.subjects, next_page_token=made.next_page_token
        )
