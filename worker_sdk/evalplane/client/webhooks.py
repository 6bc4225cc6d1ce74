"""Where the server posts what becomes of proposals."""

from collections.abc import Iterable, Iterator

from evalplane.client.transport import Transport, new_request_id
from evalplane.v1 import webhooks_pb2 as pb
from evalplane.v1.webhooks_pb2_grpc import WebhookServiceStub


class WebhookCalls(Transport):
    @property
    def _webhooks(self) -> WebhookServiceStub:
        return WebhookServiceStub(self._channel)

    def create_webhook(
        self, url: str, *, events: Iterable[str] = (), insecure: bool = False
    ) -> pb.CreateWebhookResponse:
        """The `webhook`, and its signing `secret`, this once. Without `events` it gets them all."""
        request = pb.CreateWebhookRequest(
            url=url, events=events, insecure=insecure, request_id=new_request_id()
        )
        return self._call(self._webhooks.CreateWebhook, request)

    def list_webhooks(self) -> Iterator[pb.Webhook]:
        yield from self._call(self._webhooks.ListWebhooks, pb.ListWebhooksRequest()).webhooks

    def delete_webhook(self, webhook_id: int) -> None:
        """Its unsent events go with it."""
        self._call(self._webhooks.DeleteWebhook, pb.DeleteWebhookRequest(id=webhook_id))
