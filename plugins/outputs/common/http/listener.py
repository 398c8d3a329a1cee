"""Serves an ASGI application on the running loop. uvicorn's own server would take over signals and logging."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from sightd.core.errors import SightdError
from sightd.plugins.outputs.common.http.connection import Connection, Service
from sightd.plugins.outputs.common.http.names import OwnNames
from sightd.plugins.outputs.common.http.options import ListenOptions, as_address

_FLUSH_SECONDS = 0.3
_UNSENT_BYTES = 32 * 1024
# Linux's number, since Pythons built for old systems, such as conda's, lack the name.
_TCP_NOTSENT_LOWAT = 25


class Listener:
    """`name` is the output's. `refuse` must give a response with a whole body."""

    def __init__(
        self,
        name: str,
        options: ListenOptions,
        app: ASGIApp,
        *,
        refuse: Callable[[int, str], Response],
        most_connections: int,
        most_body_bytes: int,
    ) -> None:
        if isinstance(app, Starlette):
            _replace_error_pages(app, refuse)
        self._options = options
        self._service = Service(name, app, refuse, OwnNames(options), most_connections, most_body_bytes)
        self._socket: socket.socket | None = None
        self._starting: asyncio.Task[None] | None = None
        self._server: asyncio.Server | None = None

    def __str__(self) -> str:
        return self._options.url

    def open(self) -> None:
        """Serves at once, so that a caller can be told that the model is loading."""
        host = str(as_address(self._options.host))
        try:
            self._socket = socket.create_server(
                (host, self._options.port),
                family=socket.AF_INET6 if ":" in host else socket.AF_INET,
                dualstack_ipv6=host == "::" and socket.has_dualstack_ipv6(),
            )
        except OSError as cause:
            key = "port" if cause.errno in (errno.EADDRINUSE, errno.EACCES) else "host"
            problem = f"cannot listen on {self}: {os.strerror(cause.errno) if cause.errno else cause}"
            raise SightdError(f"{problem}; set another outputs.{self._service.name}.{key}") from None
        # Connections inherit both. Without the second, the kernel would queue megabytes for a slow reader.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
        self._starting = asyncio.create_task(self._serve(self._socket))

    async def started(self) -> None:
        if self._starting:
            await self._starting

    async def close(self) -> None:
        """Frees the port at once, and gives the answers that are under way a moment to finish."""
        if self._starting:
            await asyncio.wait([self._starting])
        if self._server:
            self._server.close()
        elif self._socket:
            self._socket.close()
        tasks = self._service.state.tasks
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=_FLUSH_SECONDS)
        finally:
            for connection in list(self._service.connections):
                connection.transport.abort()
            for task in tasks:
                task.cancel()
        await asyncio.sleep(0)

    async def _serve(self, listening: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: Connection(self._service), sock=listening)


def _replace_error_pages(app: Starlette, refuse: Callable[[int, str], Response]) -> None:
    async def refuse_request(_: Request, error: HTTPException) -> Response:
        response = refuse(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    async def leave_to_connection(_: Request, error: Exception) -> Response:
        raise error

    app.exception_handlers.setdefault(HTTPException, refuse_request)
    app.exception_handlers.setdefault(Exception, leave_to_connection)
