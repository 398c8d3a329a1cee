"""Closes idle connections. uvicorn neither times one out before its request's head is complete, nor makes room."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from starlette.types import Scope

FIRST_REQUEST_SECONDS = 10
IDLE_SECONDS = 60


@dataclass
class _Connection:
    socket: socket.socket
    timeout: float
    idle_since: float = field(default_factory=time.monotonic)
    requests: int = 0

    def hang_up(self) -> None:
        """The server then sees the client leave, and closes the socket."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class ListeningSocket(socket.socket):
    """Keeps track of the connections that it accepts. Beyond `limit`, the one that was idle longest is closed."""

    def __init__(self, listening: socket.socket, limit: int) -> None:
        super().__init__(fileno=listening.detach())
        self.limit = limit
        self._connections: dict[tuple[Any, Any], _Connection] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        accepted, client = super().accept()
        self._connections = {key: other for key, other in self._connections.items() if other.socket.fileno() >= 0}
        idle = {key: other.idle_since for key, other in self._connections.items() if not other.requests}
        if idle and len(self._connections) >= self.limit:
            self._connections.pop(min(idle, key=idle.__getitem__)).hang_up()
        self._connections[client[:2], accepted.getsockname()[:2]] = _Connection(accepted, FIRST_REQUEST_SECONDS)
        return accepted, client

    @contextlib.contextmanager
    def serving(self, scope: Scope) -> Iterator[int]:
        """Marks a request's connection as busy, and yields the number of busy connections."""
        connection = self._connections.get((scope["client"], scope["server"]))
        if connection:
            connection.requests += 1
        try:
            yield sum(other.requests > 0 for other in self._connections.values())
        finally:
            if connection:
                connection.requests -= 1
                connection.idle_since, connection.timeout = time.monotonic(), IDLE_SECONDS

    async def keep_closing_idle(self) -> None:
        while True:
            await asyncio.sleep(FIRST_REQUEST_SECONDS / 10)
            for connection in self._connections.values():
                if not connection.requests and time.monotonic() > connection.idle_since + connection.timeout:
                    connection.hang_up()

    def hang_up_all(self) -> None:
        for connection in self._connections.values():
            connection.hang_up()
