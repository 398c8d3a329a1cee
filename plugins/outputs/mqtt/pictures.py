"""The best picture of each camera's latest event."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.mqtt.errors import BrokerError
from sightd.plugins.outputs.mqtt.state import MqttState

log = logging.getLogger(__name__)

MAX_SIDE = 960
REST_SECONDS = 2.0
BETTER_SECONDS = 5.0


class Pictures:
    """One shot waits for each camera, and becomes a JPEG only while there is a broker to take it."""

    def __init__(self, journal: MqttState) -> None:
        self.is_wanted = asyncio.Event()
        self._journal = journal
        self._latest_events: dict[str, str] = {}
        self._shots: dict[str, Picture] = {}
        self._has_shots = asyncio.Event()
        self._failures = 0

    def note(self, event: Message) -> None:
        if event["phase"] in ("start", "instant"):
            self._latest_events[event["camera"]] = event["id"]

    def see(self, event: Message, picture: Picture) -> None:
        if event["id"] == self._latest_events.get(event["camera"]):
            self._shots[event["camera"]] = picture
            self._has_shots.set()

    async def develop(self) -> None:
        while True:
            await self._has_shots.wait()
            await self.is_wanted.wait()
            self._has_shots.clear()
            for camera in list(self._shots):
                jpeg = await asyncio.to_thread(self._shots.pop(camera).render, MAX_SIDE)
                if view := self._journal.views.get(camera):
                    view.picture = jpeg
                    self._journal.touch()
            await asyncio.sleep(REST_SECONDS)

    @contextlib.contextmanager
    def sending(self, jpeg: bytes) -> Iterator[None]:
        """A broker hangs up on a message that is too large for it, so a picture is not tried for ever."""
        try:
            yield
        except BrokerError:
            self._failures += 1
            if self._failures == 2:
                advice = "if the broker limits a message's size, raise that or set pictures: false"
                log.error("the MQTT connection broke twice on a picture of %d bytes; %s", len(jpeg), advice)
            for view in self._journal.views.values():
                if self._failures >= 2 and view.picture is jpeg:
                    view.picture = None
            raise
        self._failures = 0
