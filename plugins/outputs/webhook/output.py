"""Posts each event to a URL. The event loop only queues it."""

from collections.abc import Callable
from typing import ClassVar

from sightd.core.messages import Message
from sightd.plugins.outputs.webhook.endpoint import Endpoint
from sightd.plugins.outputs.webhook.options import WebhookOptions
from sightd.plugins.outputs.webhook.selection import Selection
from sightd.plugins.outputs.webhook.sender import WebhookSender


class WebhookOutput:
    Options: ClassVar[type] = WebhookOptions

    def __init__(self, options: WebhookOptions) -> None:
        self._endpoint, self._selection = Endpoint(options), Selection(options)
        self._courier: WebhookSender | None = None

    def __str__(self) -> str:
        return str(self._endpoint.address)

    @property
    def lost(self) -> int:
        return self._courier.lost if self._courier else 0

    def open(self) -> None:
        """There is nothing to claim, and a server that is down is no reason not to start."""

    async def start(self, hello: Callable[[], Message]) -> None:
        self._courier = WebhookSender.join(str(self), self._endpoint)

    def publish(self, message: Message) -> None:
        if message["type"] != "event" or not self._courier:
            return
        if self._selection.takes(message, is_announced=message["id"] in self._courier.announced):
            self._courier.add(message)
        if message["phase"] == "end":
            self._courier.announced.discard(message["id"])

    async def close(self) -> None:
        if self._courier:
            await self._courier.leave(self._endpoint)
