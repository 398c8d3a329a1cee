"""Serves Starlette routes with uvicorn on the daemon's event loop."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from sightd.core.errors import SightdError
from sightd.core.files import open_file
from sightd.core.throttle import Throttle
from sightd.plugins.outputs.common.http.bodies import BodyLimits
from sightd.plugins.outputs.common.http.connections import IDLE_SECONDS, ListeningSocket
from sightd.plugins.outputs.common.http.hosts import check_host_and_origin
from sightd.plugins.outputs.common.http.options import ListenOptions, as_address
from sightd.plugins.outputs.common.http.protocol import HttpProtocol

log = logging.getLogger(__name__)

UNREAD_MS = 30_000
_FLUSH_SECONDS = 0.4
_UNSENT_BYTES = 32 << 10
# Linux's number, since Pythons built for old systems, such as conda's, lack the name.
_TCP_NOTSENT_LOWAT = 25


class _EmbeddedServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves the signals to the daemon."""
        yield


@dataclass
class HttpServer:
    output: str
    options: ListenOptions
    routes: Sequence[Route]
    error_response: Callable[[int, str], Response]
    """Makes every error's answer from its status and reason."""
    max_connections: int
    max_body_bytes: int
    middleware: Sequence[Middleware] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    """Added to every answer."""

    def __post_init__(self) -> None:
        handlers = dict.fromkeys((HTTPException, Exception), self._handle_error)
        self._app = Starlette(routes=self.routes, middleware=self.middleware, exception_handlers=handlers)
        # Such a redirect has no JSON in it, and would lead out of a proxy's prefix.
        self._app.router.redirect_slashes = False
        self._read_and_answer = BodyLimits(self._answer, self.max_body_bytes)
        self._throttle = Throttle()
        self._serving: asyncio.Task[None] | None = None

    def open(self) -> None:
        """Serves at once, so that a caller can be told that the model is loading."""
        certificate, key = self.options.certificate or (None, None)
        config = uvicorn.Config(
            self._serve_request,
            interface="asgi3",
            http=HttpProtocol,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            headers=list(self.headers.items()),
            timeout_keep_alive=IDLE_SECONDS,
            # It would log a line for each bad request, and the tokens in the queries of good ones.
            log_config=None,
            log_level="critical",
            access_log=False,
            ssl_certfile=certificate,
            ssl_keyfile=key,
            # With no password at all, OpenSSL would wait for an encrypted key's on the terminal.
            ssl_keyfile_password="none",
        )
        self._load(config)
        self._socket = ListeningSocket(self._listen(), self.max_connections)
        self._server = _EmbeddedServer(config)
        self._serving = asyncio.create_task(self._server.serve([self._socket]))
        self._closing_idle = asyncio.create_task(self._socket.keep_closing_idle())

    async def close(self) -> None:
        """Gives the answers that are under way a moment to finish."""
        if self._serving:
            self._closing_idle.cancel()
            # Older releases of uvicorn skip their shutdown if they are told to exit while they start.
            while not (self._server.started or self._serving.done()):
                await asyncio.sleep(0)
            self._server.should_exit = True
            await asyncio.wait([self._serving], timeout=_FLUSH_SECONDS)
            self._socket.hang_up_all()
            await self._serving

    def _load(self, config: uvicorn.Config) -> None:
        """Reads the certificate now, while a fault can still refuse the configuration."""
        try:
            for path in filter(None, self.options.certificate or ()):
                open_file(path, SightdError).close()
            config.load()
        except SightdError as error:
            raise SightdError(f"outputs.{self.output}: {error}") from None
        except OSError:
            raise SightdError(
                f"outputs.{self.output}.cert_file: {config.ssl_certfile} must be a certificate in PEM form, "
                "with its own key, unencrypted, in the same file or in key_file"
            ) from None

    def _listen(self) -> socket.socket:
        host = str(as_address(self.options.host))
        try:
            listening = socket.create_server(
                (host, self.options.port),
                family=socket.AF_INET6 if ":" in host else socket.AF_INET,
                dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
            )
        except OSError as cause:
            key = "port" if cause.errno in (errno.EADDRINUSE, errno.EACCES) else "host"
            problem = f"cannot listen on {self.options.url}: {os.strerror(cause.errno) if cause.errno else cause}"
            raise SightdError(f"{problem}; set another outputs.{self.output}.{key}") from None
        # Connections inherit these. The kernel queues little for a slow reader, and drops one that takes nothing.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listening.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_MS)
        return listening

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (connection := self._socket.connection_of(scope)) is None:
            return
        with connection.serving(), contextlib.suppress(ClientDisconnect):
            try:
                check_host_and_origin(Headers(scope=scope), self.options)
                await self._read_and_answer(scope, receive, send)
            except HTTPException as error:
                response = await self._handle_error(Request(scope), error)
                await response(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A connection is busy only now that its body is here, and not while its client leaves an answer unread."""
        if (connection := self._socket.connection_of(scope)) is None:
            return
        if self._socket.busy_connections >= self.max_connections:
            raise HTTPException(503, f"there are already {self.max_connections} connections", {"connection": "close"})

        async def send_as_idle(message: Message) -> None:
            with connection.counting_answers(-1):
                await send(message)

        with connection.counting_answers(+1):
            await self._app(scope, receive, send_as_idle)

    async def _handle_error(self, _: Request, error: Exception) -> Response:
        if not isinstance(error, HTTPException):
            if self._throttle.allow():
                log.error('the output "%s" failed to answer a request', self.output, exc_info=error)
            error = HTTPException(500, "internal error; see the daemon's log")
        response = self.error_response(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
