"""Answers as a ZMQ ROUTER socket would. It limits its connections, and drops the work of callers that have left."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from sightd.core.errors import SightdError, SourceError
from sightd.plugins.context import BusyError
from sightd.plugins.outputs.common.socket_file import KEEP_FILE, bind_path
from sightd.plugins.outputs.frigate.endpoint import Endpoint, TcpEndpoint
from sightd.plugins.outputs.frigate.zmtp import Connection, Message, ProtocolError

MAX_CONNECTIONS = 64
_FLUSH_SECONDS = 0.3
_KEY = "outputs.frigate.endpoint"
# A REQ socket sends an empty part first, and before that perhaps the request's number.
_ENVELOPE_PARTS, _ENVELOPE_PART_BYTES = 2, 255

Task = asyncio.Task[None]


@dataclass
class Router:
    endpoint: Endpoint
    respond: Callable[[Sequence[memoryview]], Awaitable[list[bytes]]]
    refuse: Callable[[SightdError], list[bytes]]
    """Reports a failure, and makes its reply."""

    def __post_init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._server: asyncio.Task[asyncio.Server] | None = None
        self._connections: set[Task] = set()
        self._answers: set[Task] = set()

    def open(self) -> None:
        if isinstance(self.endpoint, TcpEndpoint):
            starting = asyncio.start_server(self._accept, sock=self._listen_on_port(self.endpoint))
        else:
            listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
            bind_path(listener.bind, self.endpoint.path, self._cleanup, _KEY)
            listener.listen()
            starting = asyncio.start_unix_server(self._accept, sock=listener, **KEEP_FILE)
        self._server = asyncio.create_task(starting)

    async def close(self) -> None:
        """Gives the answers that are under way a moment to finish."""
        with self._cleanup:
            if self._server:
                (await self._server).close()
            if self._answers:
                await asyncio.wait(self._answers, timeout=_FLUSH_SECONDS)
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, *self._answers, return_exceptions=True)

    def _listen_on_port(self, endpoint: TcpEndpoint) -> socket.socket:
        is_ipv6 = endpoint.address.version == 6
        try:
            listener = socket.create_server(
                (str(endpoint.address), endpoint.port),
                family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
                dualstack_ipv6=is_ipv6 and socket.has_dualstack_ipv6(),
            )
        except OSError as cause:
            problem = f"cannot listen on {endpoint}: {os.strerror(cause.errno or 0)}"
            raise SightdError(f"{problem}; set {_KEY} to a free port of this machine") from None
        # Connections inherit these. Frigate may be silent for hours, so only the kernel can tell that it has gone.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_KEEPIDLE, 60), (socket.TCP_KEEPINTVL, 10), (socket.TCP_NODELAY, 1)):
            listener.setsockopt(socket.IPPROTO_TCP, option, value)
        return self._cleanup.enter_context(listener)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            # ZMQ connects again by itself.
            self.refuse(BusyError(f"there are already {MAX_CONNECTIONS} connections"))
            writer.transport.abort()
            return
        self._connections.add(task := asyncio.create_task(self._serve(Connection(reader, writer))))
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.transport.abort())

    async def _serve(self, connection: Connection) -> None:
        own: set[Task] = set()
        try:
            await connection.greet()
            while True:
                self._start_answer(connection, await connection.receive(), own)
        except ProtocolError as error:
            self.refuse(SourceError(str(error)))
        except (EOFError, OSError):
            pass
        finally:
            for answer in own:
                answer.cancel()

    def _start_answer(self, connection: Connection, message: Message, own: set[Task]) -> None:
        answer = asyncio.create_task(self._answer(connection, message))
        answer.add_done_callback(lambda _: message.held.release())
        for answers in (own, self._answers):
            answers.add(answer)
            answer.add_done_callback(answers.discard)

    async def _answer(self, connection: Connection, message: Message) -> None:
        parts = message.parts
        start = next((number + 1 for number, part in enumerate(parts[:_ENVELOPE_PARTS]) if not part), 0)
        if any(len(part) > _ENVELOPE_PART_BYTES for part in parts[:start]):
            start = 0
        if message.refusal:
            reply = self.refuse(BusyError(message.refusal))
        else:
            reply = await self.respond([memoryview(part) for part in parts[start:]])
        connection.send([*parts[:start], *reply])
