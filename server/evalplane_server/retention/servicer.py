from collections.abc import AsyncGenerator

from evalplane.v1 import retention_pb2 as pb
from evalplane_server.access.callers import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.retention import pruning


class RetentionServicer:
    service = pb.DESCRIPTOR.services_by_name["RetentionService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    @allow(Role.ADMIN)
    def Prune(self, request: pb.PruneRequest, caller: Caller) -> AsyncGenerator[pb.PruneResponse]:
        return pruning.prune(self._db, caller, request)
