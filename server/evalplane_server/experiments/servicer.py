from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Protocol

from evalplane.v1 import experiments_pb2 as pb
from evalplane_server.access import Caller, Role, Sight, allow, seal
from evalplane_server.db import Database
from evalplane_server.experiments import catalog, lifecycle, regrading, reports, runs
from evalplane_server.experiments.regressions import Regressions


class _Reading(Protocol):
    id: int
    unseal: bool


class ExperimentServicer:
    service = pb.DESCRIPTOR.services_by_name["ExperimentService"]

    def __init__(self, db: Database) -> None:
        self._db = db
        self._regressions = Regressions(db)

    async def _sight(self, request: _Reading, caller: Caller, reading: str) -> Sight:
        target = f"experiment {request.id}"
        return await seal.grant(self._db, caller, request.unseal, target, reading)

    @allow(Role.PROPOSER)
    async def CreateExperiment(
        self, request: pb.CreateExperimentRequest, caller: Caller
    ) -> pb.CreateExperimentResponse:
        return await self._db.write(lifecycle.create, caller, request)

    @allow(Role.PROPOSER)
    async def GetExperiment(
        self, request: pb.GetExperimentRequest, caller: Caller
    ) -> pb.GetExperimentResponse:
        experiment = await self._db.read(catalog.get, caller.project_id, request.id)
        return pb.GetExperimentResponse(experiment=experiment)

    @allow(Role.PROPOSER)
    async def ListExperiments(
        self, request: pb.ListExperimentsRequest, caller: Caller
    ) -> pb.ListExperimentsResponse:
        return await self._db.read(catalog.list_experiments, caller.project_id, request)

    @allow(Role.PROPOSER)
    async def WatchExperiment(
        self, request: pb.WatchExperimentRequest, caller: Caller
    ) -> AsyncIterator[pb.WatchExperimentResponse]:
        async with aclosing(catalog.watch(self._db, caller.project_id, request.id)) as changes:
            async for experiment in changes:
                yield pb.WatchExperimentResponse(experiment=experiment)

    @allow(Role.PROPOSER)
    async def CancelExperiment(
        self, request: pb.CancelExperimentRequest, caller: Caller
    ) -> pb.CancelExperimentResponse:
        experiment = await self._db.write(lifecycle.cancel, caller, request.id)
        return pb.CancelExperimentResponse(experiment=experiment)

    @allow(Role.PROPOSER)
    async def ResumeExperiment(
        self, request: pb.ResumeExperimentRequest, caller: Caller
    ) -> pb.ResumeExperimentResponse:
        experiment = await self._db.write(lifecycle.resume, caller, request)
        return pb.ResumeExperimentResponse(experiment=experiment)

    @allow(Role.PROPOSER)
    async def RegradeExperiment(
        self, request: pb.RegradeExperimentRequest, caller: Caller
    ) -> pb.RegradeExperimentResponse:
        return await self._db.write(regrading.create, caller, request)

    @allow(Role.PROPOSER)
    async def GetReport(self, request: pb.GetReportRequest, caller: Caller) -> pb.GetReportResponse:
        sight = await self._sight(request, caller, "read the report")
        return await reports.get(self._db, sight, request.id)

    @allow(Role.PROPOSER)
    async def ListRuns(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        sight = await self._sight(request, caller, "listed runs")
        return await self._db.read(runs.list_runs, sight, request)

    @allow(Role.PROPOSER)
    async def ExportRuns(
        self, request: pb.ExportRunsRequest, caller: Caller
    ) -> AsyncIterator[pb.ExportRunsResponse]:
        sight = await self._sight(request, caller, "exported runs")
        async for batch in runs.export(self._db, sight, request.id):
            yield batch

    @allow(Role.PROPOSER)
    async def ListRegressions(
        self, request: pb.ListRegressionsRequest, caller: Caller
    ) -> pb.ListRegressionsResponse:
        sight = await self._sight(request, caller, "listed regressions")
        return await self._regressions.list(sight, request)
