"""Serves the live page, metrics, health and the messages over HTTP."""

from collections.abc import Callable
from typing import ClassVar

from sightd.core.messages import Message
from sightd.core.records import Frame
from sightd.plugins.context import DaemonApi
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
    wants_frames: ClassVar[bool] = True
    wants_host: ClassVar[bool] = True
    host: DaemonApi

    def __init__(self, options: WebOptions) -> None:
        self._options = options

    def __str__(self) -> str:
        return self._options.url

    @property
    def lost(self) -> int:
        return self._watch.lost

    def open(self) -> None:
        self._watch = WebState(self._options, self.host)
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

    def publish_frame(self, message: Message, frame: Frame) -> None:
        self._watch.publish_frame(message, frame)

    async def close(self) -> None:
        self._watch.stop()
        await self._listener.close()
