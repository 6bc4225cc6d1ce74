from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp_pb

from evalplane.v1 import traces_pb2 as pb
from evalplane_server.access import Caller, Role, allow, seal
from evalplane_server.db import Database
from evalplane_server.traces import curating, ingesting, pricing, reading


class OtlpServicer:
    service = otlp_pb.DESCRIPTOR.services_by_name["TraceService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    @allow(Role.APP)
    async def Export(
        self, request: otlp_pb.ExportTraceServiceRequest, caller: Caller
    ) -> otlp_pb.ExportTraceServiceResponse:
        return await ingesting.ingest(self._db, caller.project_id, request)


class TraceServicer:
    service = pb.DESCRIPTOR.services_by_name["TraceService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    @allow(Role.PROPOSER)
    async def ListTraces(
        self, request: pb.ListTracesRequest, caller: Caller
    ) -> pb.ListTracesResponse:
        sight = await seal.grant(self._db, caller, request.unseal, "traces", "listed traces")
        return await self._db.read(reading.list_traces, sight, request)

    @allow(Role.PROPOSER)
    async def GetTrace(self, request: pb.GetTraceRequest, caller: Caller) -> pb.GetTraceResponse:
        target = f"trace {request.trace_id}"
        sight = await seal.grant(self._db, caller, request.unseal, target, "read the trace")
        return await self._db.read(reading.get, sight, request)

    @allow(Role.PROPOSER)
    async def AddTraceItem(
        self, request: pb.AddTraceItemRequest, caller: Caller
    ) -> pb.AddTraceItemResponse:
        return await curating.add_item(self._db, caller, request)

    @allow(Role.ADMIN)
    async def SetPrice(self, request: pb.SetPriceRequest, caller: Caller) -> pb.SetPriceResponse:
        await self._db.write(pricing.set_price, caller, request)
        return pb.SetPriceResponse()

    @allow(Role.PROPOSER)
    async def ListPrices(
        self, request: pb.ListPricesRequest, caller: Caller
    ) -> pb.ListPricesResponse:
        return pb.ListPricesResponse(
            prices=await self._db.read(pricing.list_prices, caller.project_id)
        )
