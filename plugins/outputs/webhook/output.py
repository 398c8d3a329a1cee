"""Chooses the events that a webhook is to get, and queues them."""

from collections.abc import Callable
from typing import ClassVar

from sightd.core.messages import Message
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import QueuePolicy
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.webhook.client import WebhookClient
from sightd.plugins.outputs.webhook.options import WebhookOptions

MAX_QUEUED = 1000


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
        # The ids of the open events that were queued. They get their ends, even if a reload narrows the choice.
        self._started: set[str] = self.context.state.setdefault("started", set())

    async def start(self, hello: Callable[[], Message]) -> None:
        policy = QueuePolicy(MAX_QUEUED, max_age=self._options.max_age)
        self.context.queue.start(lambda events: self._client.post(events[0]), policy)

    def publish(self, message: Message) -> None:
        if message["type"] != "event":
            return
        has_started, phase = message["id"] in self._started, message["phase"]
        if self._wants_phase(message) and (has_started or self._wants_subject(message)):
            is_queued = self.context.queue.put(message, force=has_started and phase == "end")
            if is_queued and phase in ("start", "update"):
                self._started.add(message["id"])
        if phase == "end":
            self._started.discard(message["id"])

    async def close(self) -> None:
        pass

    def _wants_subject(self, event: Message) -> bool:
        kinds, zones, lines = self._options.kinds, self._options.zones or (), self._options.lines or ()
        is_in_place = not (zones or lines) or event.get("zone") in zones or event.get("line") in lines
        return is_in_place and (kinds is None or event["kind"] in kinds) and self._filter.apply(event) is not None

    def _wants_phase(self, event: Message) -> bool:
        phases, labels = self._options.phases, self._filter.labels
        if phases is None or event["phase"] in phases:
            return True
        # Whoever waits for a person's start must also hear of one who was first taken for a dog.
        is_first_match = event["phase"] == "update" and labels is not None and set(labels).isdisjoint(event["was"])
        return is_first_match and "start" in phases
