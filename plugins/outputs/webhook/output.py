"""Chooses the events that a webhook is to get, and queues them."""

from collections.abc import Callable
from typing import ClassVar

from sightd.core.messages import Message
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import QueuePolicy
from sightd.plugins.outputs.common.choice import is_chosen
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.webhook.client import WebhookClient
from sightd.plugins.outputs.webhook.options import WebhookOptions

MAX_QUEUED = 20_000


class WebhookOutput:
    Options: ClassVar[type] = WebhookOptions
    wants_context = True
    context: OutputContext

    def __init__(self, options: WebhookOptions) -> None:
        self._options, self._client = options, WebhookClient(options)
        self._filter = Filter(cameras=options.cameras, labels=options.labels)

    def __str__(self) -> str:
        return self._client.origin

    def open(self) -> None:
        pass

    async def start(self, hello: Callable[[], Message]) -> None:
        policy = QueuePolicy(MAX_QUEUED, max_age=self._options.max_age)
        self.context.queue.start(lambda events: self._client.post(events[0]), policy)

    def publish(self, message: Message) -> None:
        if message["type"] != "event":
            return
        queue, phases = self.context.queue, self._options.phases
        # An event that has begun gets its end, even if a reload narrows the choice.
        if self._wants_phase(message) and (message["id"] in queue.begun or self._wants_subject(message)):
            queue.put_event(message, paired=phases is None or {"start", "end"} <= set(phases))

    async def close(self) -> None:
        pass

    def _wants_subject(self, event: Message) -> bool:
        options = self._options
        return is_chosen(event, options.kinds, options.zones, options.lines) and self._filter.apply(event) is not None

    def _wants_phase(self, event: Message) -> bool:
        phases = self._options.phases
        if phases is None or event["phase"] in phases:
            return True
        # Whoever waits for a person's start must also hear of one who was first taken for a dog.
        is_first_match = event["phase"] == "update" and not self._filter.has_any(event["was"])
        return is_first_match and "start" in phases
