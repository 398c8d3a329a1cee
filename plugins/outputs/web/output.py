"""Serves the live page, metrics, health and the messages over HTTP."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Le
from starlette.middleware import Middleware

from sightd.core.messages import Message
from sightd.core.secret import Secret
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.common.http.options import ListenOptions
from sightd.plugins.outputs.common.http.server import HttpServer
from sightd.plugins.outputs.web.access import SECURITY_HEADERS, RequireToken, error_response
from sightd.plugins.outputs.web.recent import THUMBNAIL_SIDE
from sightd.plugins.outputs.web.routes import Routes
from sightd.plugins.outputs.web.state import WebState

MAX_CONNECTIONS = 128
MAX_BODY_BYTES = 4096


@dataclass(frozen=True, kw_only=True)
class WebOptions(ListenOptions):
    port: int = 8480
    token: Secret | None = None
    fps: Annotated[float, Ge(0.1), Le(30)] = 10
    longest_side: Annotated[int, Ge(160), Le(1920)] = 960

    def __post_init__(self) -> None:
        self.validate(self.token, "token")


class WebOutput:
    Options: ClassVar[type] = WebOptions
    wants_status = wants_context = True
    picture_side, picture_interval = THUMBNAIL_SIDE, 2.0
    context: OutputContext

    def __init__(self, options: WebOptions) -> None:
        self._options = options

    def __str__(self) -> str:
        return self._options.url

    def open(self) -> None:
        options, self._state = self._options, WebState(self.context, self._options.fps)
        routes = Routes(self._state)
        form = routes.files["sign-in.html"].decode()
        middleware = [Middleware(RequireToken, options.token, options.port, form)] if options.token else []
        self._server = HttpServer(
            "web", options, routes.table, error_response, MAX_CONNECTIONS, MAX_BODY_BYTES, middleware, SECURITY_HEADERS
        )
        self._server.open()

    async def start(self, hello: Callable[[], Message]) -> None:
        self._state.start(hello)

    def publish(self, message: Message) -> None:
        self._state.publish(message)

    def frame_side(self, message: Message) -> int | None:
        return self._options.longest_side if self._state.pictures.is_wanted(message["camera"]) else None

    def publish_frame(self, message: Message, picture: Picture) -> None:
        self._state.pictures.add(message, picture)

    def publish_picture(self, event: Message, picture: Picture) -> None:
        self._state.recent.add_picture(event, picture)

    async def close(self) -> None:
        for stream in self._state.streams:
            stream.finish()
        await self._server.close()
