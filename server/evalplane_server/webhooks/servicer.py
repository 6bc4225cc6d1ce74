from evalplane.v1 import webhooks_pb2 as pb
from evalplane_server.access import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.webhooks import catalog


class WebhookServicer:
    service = pb.DESCRIPTOR.services_by_name["WebhookService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    @allow(Role.ADMIN)
    async def CreateWebhook(
        self, request: pb.CreateWebhookRequest, caller: Caller
    ) -> pb.CreateWebhookResponse:
        return await self._db.write(catalog.create, caller, request)

    @allow(Role.ADMIN)
    async def ListWebhooks(
        self, request: pb.ListWebhooksRequest, caller: Caller
    ) -> pb.ListWebhooksResponse:
        return pb.ListWebhooksResponse(
            webhooks=await self._db.read(catalog.list_webhooks, caller.project_id)
        )

    @allow(Role.ADMIN)
    async def DeleteWebhook(
        self, request: pb.DeleteWebhookRequest, caller: Caller
    ) -> pb.DeleteWebhookResponse:
        await self._db.write(catalog.remove, caller, request.id)
        return pb.DeleteWebhookResponse()
