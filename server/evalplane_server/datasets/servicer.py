from collections.abc import AsyncIterator

from evalplane.v1 import datasets_pb2 as pb
from evalplane_server.access import Caller, Role, allow, seal
from evalplane_server.datasets import catalog, importing, items
from evalplane_server.db import Database


class DatasetServicer:
    service = pb.DESCRIPTOR.services_by_name["DatasetService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    @allow(Role.ADMIN)
    async def CreateDataset(
        self, request: pb.CreateDatasetRequest, caller: Caller
    ) -> pb.CreateDatasetResponse:
        return await self._db.write(catalog.create, caller, request)

    @allow(Role.PROPOSER)
    async def GetDataset(
        self, request: pb.GetDatasetRequest, caller: Caller
    ) -> pb.GetDatasetResponse:
        dataset = await self._db.read(catalog.get, caller.project_id, request.dataset)
        return pb.GetDatasetResponse(dataset=dataset)

    @allow(Role.PROPOSER)
    async def ListDatasets(
        self, request: pb.ListDatasetsRequest, caller: Caller
    ) -> pb.ListDatasetsResponse:
        return await self._db.read(catalog.list_datasets, caller.project_id, request)

    @allow(Role.ADMIN)
    async def ArchiveDataset(
        self, request: pb.ArchiveDatasetRequest, caller: Caller
    ) -> pb.ArchiveDatasetResponse:
        dataset = await self._db.write(catalog.archive, caller, request)
        return pb.ArchiveDatasetResponse(dataset=dataset)

    @allow(Role.PROPOSER)
    async def AddItems(self, request: pb.AddItemsRequest, caller: Caller) -> pb.AddItemsResponse:
        return await importing.add_items(self._db, caller, request)

    @allow(Role.PROPOSER)
    async def ImportItems(
        self, requests: AsyncIterator[pb.ImportItemsRequest], caller: Caller
    ) -> pb.ImportItemsResponse:
        return await importing.import_items(self._db, caller, requests)

    @allow(Role.PROPOSER)
    async def ListItems(self, request: pb.ListItemsRequest, caller: Caller) -> pb.ListItemsResponse:
        target = f"dataset {request.dataset}"
        sight = await seal.grant(self._db, caller, request.unseal, target, "listed items")
        return await self._db.read(items.list_items, sight, request)

    @allow(Role.PROPOSER)
    async def ExportItems(
        self, request: pb.ExportItemsRequest, caller: Caller
    ) -> AsyncIterator[pb.ExportItemsResponse]:
        target = f"dataset {request.dataset}"
        sight = await seal.grant(self._db, caller, request.unseal, target, "exported items")
        async for batch in items.export(self._db, sight, request):
            yield batch

    @allow(Role.ADMIN)
    async def UpdateItems(
        self, request: pb.UpdateItemsRequest, caller: Caller
    ) -> pb.UpdateItemsResponse:
        dataset = await self._db.write(items.update_items, caller, request)
        return pb.UpdateItemsResponse(dataset=dataset)
