"""Serves the live page, metrics, health and the messages over HTTP."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar
from urllib.parse import urlencode, urlsplit

from annotated_types import Ge, Le
from starlette.middleware import Middleware

from sightd.core.clips import Clip
from sightd.core.messages import Message
from sightd.core.secret import Secret
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.common.http.options import ListenOptions
from sightd.plugins.outputs.common.http.server import HttpServer
from sightd.plugins.outputs.web.access import SECURITY_HEADERS, Guard, error_response
from sightd.plugins.outputs.web.links import EventLinks
from sightd.plugins.outputs.web.review.actions import ReviewActions
from sightd.plugins.outputs.web.review.routes import ReviewRoutes
from sightd.plugins.outputs.web.routes import Routes
from sightd.plugins.outputs.web.sessions import Sessions
from sightd.plugins.outputs.web.state import WebState

MAX_CONNECTIONS = 128
MAX_BODY_BYTES = 64 << 10
_PUBLIC_URL = re.compile(
    r"https?://([\w.-]{1,253}|\[[0-9a-fA-F:]+:[0-9a-fA-F]+\])(:\d{1,5})?(/[\w./~%-]{0,200})?", re.ASCII
)


@dataclass(frozen=True, kw_only=True)
class WebOptions(ListenOptions):
    port: int = 8480
    token: Secret | None = None
    public_url: str | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    fps: Annotated[float, Ge(0.1), Le(30)] = 10
    longest_side: Annotated[int, Ge(160), Le(1920)] = 960

    def __post_init__(self) -> None:
        self.validate(self.token, "token")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file: needs cert_file too")
        if self.public_url is not None and not _PUBLIC_URL.fullmatch(self.public_url):
            raise ValueError("public_url: expected an address such as https://cams.example.org, with no login or query")
        if self.public_url and not (self.token or self.allow_unauthenticated):
            raise ValueError("public_url: other machines can reach it; set token, or allow_unauthenticated: true")

    @property
    def known_hosts(self) -> tuple[str, ...]:
        return (*self.allowed_hosts, *filter(None, [urlsplit(self.public_url or "").hostname]))

    @property
    def url_for_browsers(self) -> str:
        return self.public_url.rstrip("/") if self.public_url else super().url_for_browsers

    @property
    def certificate(self) -> tuple[Path, Path | None] | None:
        return (self.cert_file, self.key_file) if self.cert_file else None


class WebOutput:
    Options: ClassVar[type] = WebOptions
    wants_status = wants_context = True
    picture_interval = 2.0
    context: OutputContext

    def __init__(self, options: WebOptions) -> None:
        self._options, self.picture_side = options, options.longest_side

    def __str__(self) -> str:
        return self._options.url

    def open(self) -> None:
        options = self._options
        self._state = WebState(self.context, options.fps, Sessions(options.token, options.port, self.context.saved))
        routes = Routes(self._state)
        form = routes.files["sign-in.html"].decode()
        self._links = EventLinks(options.url_for_browsers, options.token, self.context.saved)
        middleware = [Middleware(Guard, self._state.sessions, self._links, form)]
        table = [*ReviewRoutes(self._state, self._links).table, *ReviewActions(self._state).table, *routes.table]
        self._server = HttpServer(
            "web", options, table, error_response, MAX_CONNECTIONS, MAX_BODY_BYTES, middleware, SECURITY_HEADERS
        )
        self._server.open()

    async def start(self, hello: Callable[[], Message]) -> None:
        self._state.start(hello)

    def sign_in_link(self) -> str:
        """For `sightd link`."""
        return f"{self._options.url_for_browsers}/?{urlencode({'token': self._state.sessions.token.reveal()})}"

    def event_fields(self, event: Message) -> Message:
        return self._links.fields(event, has_clip=self.context.daemon.options_of("clips") is not None)

    def publish(self, message: Message) -> None:
        self._state.publish(message)

    def frame_side(self, message: Message) -> int | None:
        return self._options.longest_side if self._state.pictures.is_wanted(message["camera"]) else None

    def publish_frame(self, message: Message, picture: Picture) -> None:
        self._state.pictures.add(message, picture)

    def publish_picture(self, event: Message, picture: Picture) -> None:
        self._state.media.add_picture(event, picture)

    def publish_clip(self, clip: Clip) -> None:
        self._state.media.add_clip(clip)
        self._state.past.add_clip(clip)

    async def close(self) -> None:
        for stream in self._state.streams:
            stream.finish()
        await self._server.close()
