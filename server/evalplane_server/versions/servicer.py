from evalplane.v1 import versions_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.paging import Page
from evalplane_server.versions import catalog


class VersionServicer:
    service = pb.DESCRIPTOR.services_by_name["VersionService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    @allow(Role.PROPOSER)
    async def CreateVersion(
        self, request: pb.CreateVersionRequest, caller: Caller
    ) -> pb.CreateVersionResponse:
        return await self._db.write(catalog.create, caller, request)

    @allow(Role.APP, Role.PROPOSER)
    async def GetVersion(
        self, request: pb.GetVersionRequest, caller: Caller
    ) -> pb.GetVersionResponse:
        version = await self._db.read(catalog.get, caller, request.subject, request.version)
        return pb.GetVersionResponse(version=version)

    @allow(Role.PROPOSER)
    async def ListVersions(
        self, request: pb.ListVersionsRequest, caller: Caller
    ) -> pb.ListVersionsResponse:
        return await self._db.read(
            catalog.list_versions, caller.project_id, request.subject, Page.of(request)
        )

    @allow(Role.APPROVER)
    async def SetLiveVersion(
        self, request: pb.SetLiveVersionRequest, caller: Caller
    ) -> pb.SetLiveVersionResponse:
        version = await self._db.write(catalog.set_live, caller, request)
        return pb.SetLiveVersionResponse(version=version)

    @allow(Role.PROPOSER)
    async def ListSubjects(
        self, request: pb.ListSubjectsRequest, caller: Caller
    ) -> pb.ListSubjectsResponse:
        return await self._db.read(subjects.list_subjects, caller.project_id, Page.of(request))
