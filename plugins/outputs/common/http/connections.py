"""Closes idle connections. uvicorn neither times one out before its request's head is complete, nor makes room."""

import asyncio
import contextlib
import socket
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from starlette.types import Scope

FIRST_REQUEST_SECONDS = 10
IDLE_SECONDS = 60


@dataclass
class Connection:
    socket: socket.socket
    address: str
    timeout: float
    idle_since: float = field(default_factory=time.monotonic)
    requests: int = 0
    answers: int = 0
    """The requests that wait for the daemon, and not for the client to send or to read."""

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1
            self.idle_since, self.timeout = time.monotonic(), IDLE_SECONDS

    @contextlib.contextmanager
    def counting_answers(self, change: int) -> Iterator[None]:
        self.answers += change
        self.idle_since = time.monotonic()
        try:
            yield
        finally:
            self.answers -= change

    def hang_up(self) -> None:
        """The server then sees the client leave, and closes the socket."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class ListeningSocket(socket.socket):
    """Keeps track of the connections that it accepts.

    Beyond `limit`, it closes one that waits for its client: of the address with the most, the one that waited longest.
    """

    def __init__(self, listening: socket.socket, limit: int) -> None:
        super().__init__(fileno=listening.detach())
        self.limit = limit
        self._connections: dict[tuple[Any, Any], Connection] = {}

    @property
    def busy_connections(self) -> int:
        return sum(connection.answers > 0 for connection in self._connections.values())

    def accept(self) -> tuple[socket.socket, Any]:
        accepted, client = super().accept()
        self._connections = {key: other for key, other in self._connections.items() if other.socket.fileno() >= 0}
        idle = {key: other for key, other in self._connections.items() if not other.answers}
        if idle and len(self._connections) >= self.limit:
            counts = Counter(other.address for other in idle.values())
            chosen = min(idle, key=lambda key: (-counts[idle[key].address], idle[key].idle_since))
            self._connections.pop(chosen).hang_up()
        connection = Connection(accepted, client[0], FIRST_REQUEST_SECONDS)
        self._connections[client[:2], accepted.getsockname()[:2]] = connection
        return accepted, client

    def connection_of(self, scope: Scope) -> Connection | None:
        """None if it has been closed."""
        return self._connections.get((scope["client"], scope["server"]))

    async def keep_closing_idle(self) -> None:
        while True:
            await asyncio.sleep(FIRST_REQUEST_SECONDS / 10)
            for connection in self._connections.values():
                if not connection.requests and time.monotonic() > connection.idle_since + connection.timeout:
                    connection.hang_up()

    def hang_up_all(self) -> None:
        for connection in self._connections.values():
            connection.hang_up()
