"""One client: uvicorn's HTTP/1.1, with the limits that uvicorn lacks and refusals in the output's own form."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus

import h11
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.config import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from sightd.core.log import is_worth_logging
from sightd.plugins.outputs.common.http.names import OwnNames

log = logging.getLogger(__name__)

REQUEST_SECONDS = 10.0
IDLE_SECONDS = 60
UNREAD_SECONDS = 30.0
_LINGER_SECONDS = 2.0
# uvicorn would log a line for each bad request, and the query strings of good ones.
_UNHEARD = logging.Logger("unheard", logging.CRITICAL + 1)


@dataclass
class Service:
    """What the connections of one listener share."""

    name: str
    app: ASGIApp
    refuse: Callable[[int, str], Response]
    names: OwnNames
    most_connections: int
    most_body_bytes: int
    connections: dict["Connection", None] = field(default_factory=dict)
    """The one that has been quiet for longest comes first."""
    state: ServerState = field(default_factory=ServerState)
    faults: int = 0

    def __post_init__(self) -> None:
        self.config = Config(
            self.app, log_config=None, ws="none", lifespan="off", interface="asgi3", timeout_keep_alive=IDLE_SECONDS
        )


class Connection(H11Protocol):
    def __init__(self, service: Service) -> None:
        super().__init__(service.config, service.state, {})
        self.logger, self.access_log, self.app = _UNHEARD, False, self._serve
        self._service = service
        self._is_refused = False
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Any byte that the client does not take then starts its clock, also in an answer's last part.
        transport.set_write_buffer_limits(0)
        service = self._service
        others = [other for other in service.connections if not other._is_refused]
        service.connections[self] = None
        self._start_timer("request", REQUEST_SECONDS, transport.abort)
        if len(service.connections) > 4 * service.most_connections:
            self._drop()
        elif len(others) >= service.most_connections:
            if idle := next((other for other in others if other._is_idle()), None):
                idle._drop()
            else:
                self._refuse(503, f"there are already {service.most_connections} connections")

    def connection_lost(self, exc: Exception | None) -> None:
        self._service.connections.pop(self, None)
        for timer in self._timers.values():
            timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._service.connections[self] = self._service.connections.pop(self, None)
        if self.cycle is None and not self.conn.trailing_data[0]:
            self._stop_timer("request")
        super().data_received(data)

    def handle_events(self) -> None:
        cycle = self.cycle
        super().handle_events()
        is_arriving = self.conn.their_state is h11.SEND_BODY or (
            self.conn.their_state is h11.IDLE and self.conn.trailing_data[0]
        )
        if not is_arriving or (cycle is not None and cycle is not self.cycle):
            self._stop_timer("request")
        if is_arriving:
            reason = f"the request took more than {REQUEST_SECONDS:g} s to arrive"
            self._start_timer("request", REQUEST_SECONDS, lambda: self._refuse(408, reason))
        elif self.conn.their_state is h11.IDLE:
            self._start_timer("idle", IDLE_SECONDS, self.transport.abort)
        if cycle is not self.cycle:
            self._stop_timer("idle")

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_timer("unread", UNREAD_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_timer("unread")

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "this is not a valid HTTP request")

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, headers, received = self._service, Headers(scope=scope), 0
        too_large = f"the body is larger than {service.most_body_bytes} bytes"

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received <= service.most_body_bytes:
                return message
            self._refuse(413, too_large)
            return {"type": "http.disconnect"}

        if objection := service.names.objection(headers):
            return self._refuse(403, objection)
        if int(headers.get("content-length", 0)) > service.most_body_bytes:
            return self._refuse(413, too_large)
        try:
            await service.app(scope, receive_within_limit, send)
        except ClientDisconnect:
            pass
        except Exception:
            service.faults += 1
            if is_worth_logging(service.faults):
                log.exception("%s: a request failed (%d so far)", service.name, service.faults)
            if self.conn.our_state is not h11.DONE:
                self._refuse(500, "internal error; see the daemon's log")

    def _refuse(self, status: int, reason: str) -> None:
        """Reads on for a moment, because closing on a client that still sends would cost it the answer."""
        if self._is_refused or self.transport.is_closing():
            return
        self._is_refused = True
        if self.cycle is not None:
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            response = self._service.refuse(status, reason)
            head = [f"HTTP/1.1 {response.status_code} {HTTPStatus(response.status_code).phrase}".encode()]
            head += [b": ".join(header) for header in response.raw_headers]
            self.transport.write(b"\r\n".join([*head, b"connection: close", b"", response.body]))
        try:
            self.transport.write_eof()
        except OSError:
            self.transport.abort()
        self.flow.resume_reading()
        self._start_timer("linger", _LINGER_SECONDS, self.transport.abort)

    def _is_idle(self) -> bool:
        """Between two requests. One that has just connected is about to send its first."""
        is_between = self.cycle is not None and self.conn.their_state is h11.IDLE and not self.conn.trailing_data[0]
        return is_between and not self.flow.write_paused

    def _drop(self) -> None:
        self._service.connections.pop(self)
        self.transport.abort()

    def _start_timer(self, name: str, seconds: float, action: Callable[[], None]) -> None:
        if name not in self._timers:
            self._timers[name] = self.loop.call_later(seconds, action)

    def _stop_timer(self, name: str) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()
