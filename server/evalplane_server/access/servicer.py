from evalplane.v1 import projects_pb2 as pb
from evalplane_server.access import audit, keys, projects, sign_ins
from evalplane_server.access.callers import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.paging import Page


class ProjectServicer:
    service = pb.DESCRIPTOR.services_by_name["ProjectService"]

    def __init__(self, db: Database, console_url: str | None = None) -> None:
        self._db = db
        self._console_url = console_url or ""

    @allow(Role.ADMIN)
    async def CreateProject(
        self, request: pb.CreateProjectRequest, caller: Caller
    ) -> pb.CreateProjectResponse:
        return await self._db.write(projects.create, caller, request)

    @allow(*Role)
    async def GetProject(
        self, request: pb.GetProjectRequest, caller: Caller
    ) -> pb.GetProjectResponse:
        return await self._db.read(projects.get, caller)

    @allow(Role.ADMIN)
    async def CreateKey(self, request: pb.CreateKeyRequest, caller: Caller) -> pb.CreateKeyResponse:
        return await self._db.write(keys.create, caller, request)

    @allow(Role.ADMIN)
    async def ListKeys(self, request: pb.ListKeysRequest, caller: Caller) -> pb.ListKeysResponse:
        return await self._db.read(keys.list_keys, caller.project_id, Page.of(request))

    @allow(Role.ADMIN)
    async def RevokeKey(self, request: pb.RevokeKeyRequest, caller: Caller) -> pb.RevokeKeyResponse:
        return pb.RevokeKeyResponse(key=await self._db.write(keys.revoke, caller, request.id))

    @allow(Role.PROPOSER)
    async def CreateSignInLink(
        self, request: pb.CreateSignInLinkRequest, caller: Caller
    ) -> pb.CreateSignInLinkResponse:
        path = await self._db.write(sign_ins.create_link, caller)
        return pb.CreateSignInLinkResponse(console_url=self._console_url, path=path)

    @allow(Role.APPROVER)
    async def ListAuditEvents(
        self, request: pb.ListAuditEventsRequest, caller: Caller
    ) -> pb.ListAuditEventsResponse:
        return await self._db.read(audit.list_events, caller.project_id, request)
