"""Serves the live page, metrics, health and the messages over HTTP."""

from collections.abc import Callable
from typing import ClassVar

from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.common.http.listener import Listener
from sightd.plugins.outputs.web.access import refuse
from sightd.plugins.outputs.web.options import WebOptions
from sightd.plugins.outputs.web.routes import Routes
from sightd.plugins.outputs.web.state import WebState

MAX_CONNECTIONS = 128
MAX_BODY_BYTES = 4096


class WebOutput:
    Options: ClassVar[type] = WebOptions
    wants_status: ClassVar[bool] = True
    wants_context: ClassVar[bool] = True
    picture_side, picture_interval = 320, 2.0
    context: OutputContext

    def __init__(self, options: WebOptions) -> None:
        self._options = options

    def __str__(self) -> str:
        return self._options.url

    @property
    def lost(self) -> int:
        return self._watch.lost

    def open(self) -> None:
        self._watch = WebState(self._options, self.context.daemon)
        self._listener = Listener(
            "web",
            self._options,
            Routes(self._watch).application(self._options),
            refuse=refuse,
            most_connections=MAX_CONNECTIONS,
            most_body_bytes=MAX_BODY_BYTES,
        )
        self._listener.open()

    async def start(self, hello: Callable[[], Message]) -> None:
        self._watch.start(hello)
        await self._listener.started()

    def publish(self, message: Message) -> None:
        self._watch.publish(message)

    def frame_side(self, message: Message) -> int | None:
        return self._watch.pictures.frame_side(message)

    def publish_frame(self, message: Message, picture: Picture) -> None:
        self._watch.pictures.see(message, picture)

    def publish_picture(self, event: Message, picture: Picture) -> None:
        self._watch.recent.see(event, picture)

    async def close(self) -> None:
        self._watch.stop()
        await self._listener.close()
