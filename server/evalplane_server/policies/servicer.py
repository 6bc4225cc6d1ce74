from evalplane.v1 import policies_pb2 as pb
from evalplane_server.access import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.policies import catalog


class PolicyServicer:
    service = pb.DESCRIPTOR.services_by_name["PolicyService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    @allow(Role.ADMIN)
    async def SetPolicy(self, request: pb.SetPolicyRequest, caller: Caller) -> pb.SetPolicyResponse:
        return pb.SetPolicyResponse(
            policy=await self._db.write(catalog.set_policy, caller, request)
        )

    @allow(Role.PROPOSER)
    async def GetPolicy(self, request: pb.GetPolicyRequest, caller: Caller) -> pb.GetPolicyResponse:
        policy = await self._db.read(catalog.get, caller.project_id, request.subject)
        return pb.GetPolicyResponse(policy=policy)
