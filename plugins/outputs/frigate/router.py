"""A ZMQ ROUTER socket that limits its connections, and drops the work of callers that have left."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Sequence

import zmq
import zmq.asyncio
from zmq.utils.monitor import parse_monitor_message

from sightd.core.errors import SightdError
from sightd.plugins.outputs.common.socket_file import bind_path
from sightd.plugins.outputs.frigate.endpoint import Endpoint, TcpEndpoint

MAX_CONNECTIONS = 64
_FLUSH_SECONDS, _LINGER_MS = 0.3, 50
_KEY = "outputs.frigate.endpoint"
_OPTIONS: dict[int, int | bytes] = {
    zmq.MAXMSGSIZE: 32 << 20,
    zmq.RCVHWM: 2,
    zmq.SNDHWM: 64,
    zmq.HANDSHAKE_IVL: 5000,
    # With a domain, ZMQ asks `_admit` about each new connection (the ZAP protocol, RFC 27).
    zmq.ZAP_DOMAIN: b"sightd",
    # Frigate may be silent for hours, so only the kernel can tell that its machine has gone.
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 60,
    zmq.TCP_KEEPALIVE_INTVL: 10,
}
# The caller's identity, and from a REQ socket perhaps a request's number, and then an empty part.
_ENVELOPE_PARTS, _ENVELOPE_PART_BYTES = 3, 255


class Router:
    def __init__(self, endpoint: Endpoint, respond: Callable[[Sequence[memoryview]], Awaitable[list[bytes]]]) -> None:
        self._endpoint, self._respond = endpoint, respond
        self._cleanup = contextlib.ExitStack()
        self._connections: set[int] = set()
        self._answers: dict[asyncio.Task[None], int] = {}
        """Each with the number of its connection."""

    def open(self, on_refusal: Callable[[str], None]) -> None:
        context = zmq.asyncio.Context()
        self._cleanup.callback(context.destroy, linger=_LINGER_MS)
        self._socket, self._zap = context.socket(zmq.ROUTER), context.socket(zmq.REP)
        self._zap.bind("inproc://zeromq.zap.01")
        for option, value in _OPTIONS.items():
            self._socket.set(option, value)
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self._cleanup.callback(self._socket.disable_monitor)
        try:
            if isinstance(self._endpoint, TcpEndpoint):
                self._socket.set(zmq.IPV6, self._endpoint.address.version == 6)
                self._socket.bind(str(self._endpoint))
            else:
                # By itself, ZMQ deletes whatever is at the path, even another daemon's socket.
                bind_path(lambda path: self._socket.bind(f"ipc://{path}"), self._endpoint.path, self._cleanup, _KEY)
        except zmq.ZMQError as cause:
            problem = f"cannot listen on {self._endpoint}: {os.strerror(cause.errno or 0)}"
            raise SightdError(f"{problem}; set {_KEY} to a free port, or a path that this user may write") from None
        self._cleanup.callback(asyncio.create_task(self._serve(on_refusal)).cancel)

    async def close(self) -> None:
        """Gives the answers that are under way a moment to finish."""
        with self._cleanup:
            if self._answers:
                await asyncio.wait(self._answers, timeout=_FLUSH_SECONDS)
            for answer in self._answers:
                answer.cancel()

    async def _serve(self, on_refusal: Callable[[str], None]) -> None:
        poller = zmq.asyncio.Poller()
        for socket in (self._monitor, self._zap, self._socket):
            poller.register(socket, zmq.POLLIN)
        while True:
            ready = dict(await poller.poll())
            # First, since a connection that has closed may have had the same number as a new one.
            while await self._monitor.poll(0):
                self._track_connection(await self._monitor.recv_multipart())
            if self._zap in ready and not await self._admit():
                on_refusal(f"there are already {MAX_CONNECTIONS} connections")
            if self._socket in ready:
                frames = await self._socket.recv_multipart(copy=False)
                answer = asyncio.create_task(self._answer([frame.buffer for frame in frames]))
                self._answers[answer] = _connection_of(frames[-1])
                answer.add_done_callback(self._answers.pop)
            # None of the above waits while messages keep coming.
            await asyncio.sleep(0)

    def _track_connection(self, parts: list[bytes]) -> None:
        event = parse_monitor_message(parts)
        if event["event"] == zmq.EVENT_ACCEPTED:
            self._connections.add(event["value"])
            return
        self._connections.discard(event["value"])
        for answer, connection in self._answers.items():
            if connection == event["value"]:
                answer.cancel()

    async def _admit(self) -> bool:
        version, request_id, *_ = await self._zap.recv_multipart()
        has_room = len(self._connections) <= MAX_CONNECTIONS
        # 300 is a temporary refusal, after which the caller connects again.
        await self._zap.send_multipart([version, request_id, b"200" if has_room else b"300", b"", b"", b""])
        return has_room

    async def _answer(self, parts: list[memoryview]) -> None:
        start = next((number + 1 for number, part in enumerate(parts[:_ENVELOPE_PARTS]) if not len(part)), 1)
        if any(len(part) > _ENVELOPE_PART_BYTES for part in parts[:start]):
            start = 1
        # A ROUTER drops what a caller has no room for, and never waits.
        await self._socket.send_multipart([*parts[:start], *await self._respond(parts[start:])])


def _connection_of(frame: zmq.Frame) -> int:
    try:
        return int(frame.get(zmq.SRCFD))
    except zmq.ZMQError:
        return -1
