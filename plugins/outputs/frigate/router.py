"""A ZMQ ROUTER socket on the event loop, which limits its connections and drops the work of callers that left."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Sequence

import zmq
from zmq.utils.monitor import parse_monitor_message

from sightd.core.log import is_worth_logging
from sightd.plugins.outputs.frigate.endpoint import Endpoint

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
MAX_PART_BYTES = 32 << 20
_FLUSH_SECONDS, _LINGER_MS = 0.3, 50
_OPTIONS = {
    zmq.LINGER: 0,
    zmq.MAXMSGSIZE: MAX_PART_BYTES,
    zmq.RCVHWM: 2,
    zmq.SNDHWM: 64,
    zmq.HANDSHAKE_IVL: 5000,
    zmq.IPV6: 1,
    # Frigate may be silent for hours, so only the kernel can tell that its machine has gone.
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 60,
    zmq.TCP_KEEPALIVE_INTVL: 10,
}
# The caller's identity, and from a REQ socket perhaps a request's number, and then an empty part.
_ENVELOPE_PARTS, _ENVELOPE_PART_BYTES = 3, 255

Respond = Callable[[Sequence[memoryview]], Awaitable[list[bytes]]]


class Router:
    def __init__(self, endpoint: Endpoint, respond: Respond) -> None:
        self._endpoint, self._respond = endpoint, respond
        self.turned_away = 0
        self._cleanup = contextlib.ExitStack()
        self._is_open = False
        self._connections: set[int] = set()
        self._answers: dict[asyncio.Task[None], int] = {}
        """Each with its connection's file descriptor."""

    def open(self) -> None:
        self._loop = asyncio.get_running_loop()
        with self._endpoint.listen(self._cleanup) as listener:
            self._own_address = listener.getsockname()
            context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            self._cleanup.callback(context.destroy, linger=_LINGER_MS)
            self._socket = context.socket(zmq.ROUTER)
            for option, value in _OPTIONS.items():
                self._socket.set(option, value)
            self._monitor = self._socket.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
            self._cleanup.callback(self._socket.disable_monitor)
            listener.setblocking(False)
            self._socket.set(zmq.USE_FD, listener.detach())
        self._socket.bind(str(self._endpoint))
        for watched in (self._socket, self._monitor):
            self._loop.add_reader(watched.fileno(), self._take_one)
            self._cleanup.callback(self._loop.remove_reader, watched.fileno())
        self._is_open = True
        self._loop.call_soon(self._take_one)

    async def close(self) -> None:
        """Gives the answers that are under way a moment to finish."""
        self._is_open = False
        try:
            if self._answers:
                await asyncio.wait(self._answers, timeout=_FLUSH_SECONDS)
        finally:
            for answer in self._answers:
                answer.cancel()
            self._cleanup.close()
        await asyncio.gather(*self._answers, return_exceptions=True)

    def _take_one(self) -> None:
        """ZMQ signals a change only once, so this looks again after each use of the socket."""
        if not self._is_open:
            return
        parts = self._socket.recv_multipart(zmq.DONTWAIT, copy=False) if _has_input(self._socket) else None
        # First, as a connection that has closed may have had the same descriptor as this message's.
        self._follow_connections()
        if parts:
            answer = self._loop.create_task(self._answer([part.buffer for part in parts]))
            self._answers[answer] = _descriptor_of(parts[-1])
            answer.add_done_callback(self._answers.pop)
            self._loop.call_soon(self._take_one)

    async def _answer(self, parts: list[memoryview]) -> None:
        start = next((number + 1 for number, part in enumerate(parts[:_ENVELOPE_PARTS]) if not len(part)), 1)
        if any(len(part) > _ENVELOPE_PART_BYTES for part in parts[:start]):
            start = 1
        reply = await self._respond(parts[start:])
        # A ROUTER drops what a caller has no room for, and never waits.
        self._socket.send_multipart([*parts[:start], *reply], zmq.DONTWAIT)
        self._loop.call_soon(self._take_one)

    def _follow_connections(self) -> None:
        while _has_input(self._monitor):
            event = parse_monitor_message(self._monitor.recv_multipart())
            descriptor = int(event["value"])
            if event["event"] == zmq.EVENT_DISCONNECTED:
                self._connections.discard(descriptor)
                for answer, caller in self._answers.items():
                    if caller == descriptor:
                        answer.cancel()
            elif len(self._connections) < MAX_CONNECTIONS:
                self._connections.add(descriptor)
            else:
                self._turn_away(descriptor)

    def _turn_away(self, descriptor: int) -> None:
        """ZMQ has no such limit of its own. It may have closed the descriptor already, and another may have it now."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, copy := os.dup(descriptor))
            stack.callback((connection := socket.socket(fileno=copy)).detach)
            own, its = self._own_address, connection.getsockname()
            if its == own or (isinstance(own, tuple) and isinstance(its, tuple) and its[1] == own[1]):
                connection.shutdown(socket.SHUT_RDWR)
        self.turned_away += 1
        if is_worth_logging(self.turned_away):
            log.warning(
                "%s turned away %d connection(s) beyond its %d", self._endpoint, self.turned_away, MAX_CONNECTIONS
            )


def _has_input(watched: "zmq.Socket[bytes]") -> bool:
    # As plain numbers, since arithmetic on flags is slow.
    return bool(int(watched.get(zmq.EVENTS)) & int(zmq.POLLIN))


def _descriptor_of(part: zmq.Frame) -> int:
    try:
        return int(part.get(zmq.SRCFD))
    except zmq.ZMQError:
        return -1
