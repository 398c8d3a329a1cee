"""Delivers the alerts that wait for one URL. Each URL has its own queue, so one that fails delays no other."""

import asyncio
import logging
import time

from sightd.core.throttle import Throttle
from sightd.plugins.delivery import DeliveryError, DeliveryQueue
from sightd.plugins.outbox import LATE_SECONDS
from sightd.plugins.outputs.notify import groups
from sightd.plugins.outputs.notify.pictures import WaitingPictures
from sightd.plugins.outputs.notify.sender import Sender
from sightd.plugins.outputs.notify.text import Alert, body_of

log = logging.getLogger(__name__)

MAX_IN_A_ROW = 3
NO_PICTURES = "takes the text but not the picture"


class Recipient:
    def __init__(self, number: int, sender: Sender, queue: DeliveryQueue, pictures: WaitingPictures) -> None:
        self._number, self._sender, self._queue, self._pictures = number, sender, queue, pictures
        self._warnings = Throttle(every=3600)

    async def send(self, alerts: list[Alert]) -> None:
        """The latest few that are fresh go one by one, after a summary of all others."""
        now = time.monotonic()
        waited = {alert["id"]: seconds for alert, seconds in zip(alerts, self._queue.waited, strict=True)}
        fresh = [key for key, seconds in waited.items() if seconds <= LATE_SECONDS][-MAX_IN_A_ROW:]
        for keys in ([key for key in waited if key not in fresh], *([key] for key in fresh)):
            if keys:
                # An alert is on record from its first event, and is rewritten while its group gathers.
                await asyncio.sleep(max(0, now - waited[keys[-1]] + groups.GATHER_SECONDS - time.monotonic()))
                latest = {alert["id"]: alert for alert in self._queue}
                if gathered := [latest[key] for key in keys if key in latest]:
                    await self._deliver(body_of(gathered), await self._pictures.latest_of(keys))
                self._queue.discard(keys)

    async def _deliver(self, text: str, jpeg: bytes | None) -> None:
        if not (problem := await self._sender.send(self._number, text, jpeg)):
            return
        name = self._sender.name_of(self._number)
        # Some servers refuse pictures, as a new ntfy does. A single failure may be chance.
        if not (jpeg and self._queue.problem) or await self._sender.send(self._number, text, None):
            raise DeliveryError(f"{name}: {problem}")
        if self._warnings.allow():
            log.warning('the output "%s": %s %s: %s', self._queue.name, name, NO_PICTURES, problem)
