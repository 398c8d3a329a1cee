"""The daemon's end of one subscriber's connection."""

import asyncio
import select
from collections.abc import Callable
from typing import cast

from sightd.core.errors import SightdError
from sightd.core.messages import Message, message, to_json
from sightd.plugins.outputs.common.filter import MAX_FILTER_BYTES, Filter
from sightd.plugins.outputs.common.subscribers import MAX_UNREAD_BYTES, Subscriber

MAX_CLIENTS = 512
_HANG_UP_SECONDS = 1.0


def as_line(content: Message) -> bytes:
    return to_json(content).encode() + b"\n"


class Client(Subscriber, asyncio.Protocol):
    def __init__(self, clients: set["Client"], hello: Callable[[], Message]) -> None:
        super().__init__(hello, Filter())
        self._clients = clients
        self._request: bytearray | None = bytearray()
        self.closed = asyncio.get_running_loop().create_future()

    def encode(self, content: Message) -> bytes:
        return as_line(content)

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if len(self._clients) >= MAX_CLIENTS:
            self.transport.abort()
            return
        self._clients.add(self)
        self.transport.set_write_buffer_limits(MAX_UNREAD_BYTES)
        self.write(self.encode(self.hello()))

    def connection_lost(self, exc: Exception | None) -> None:
        self._clients.discard(self)
        self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        """Only the first line counts. The rest is read all the same, to see the client leave."""
        if self._request is not None:
            part, line_end, _ = data.partition(b"\n")
            self._request += part
            if line_end or len(self._request) > MAX_FILTER_BYTES:
                self._take_filter()

    def eof_received(self) -> bool:
        """A client such as `nc` shuts only its sending side, and still reads."""
        self._take_filter()
        self._poll_for_hang_up()
        return True

    def pause_writing(self) -> None:
        self.is_behind = True

    def resume_writing(self) -> None:
        self.catch_up()

    def _take_filter(self) -> None:
        request, self._request = self._request, None
        # What does not even start as JSON was not meant as a filter.
        if request and request.lstrip().startswith((b"{", b"[")):
            try:
                self.filter = Filter.parse(bytes(request)).checked_against(self.hello())
            except SightdError as error:
                self.write(self.encode(message("error", reason=str(error))))

    def _poll_for_hang_up(self) -> None:
        """No write would show that the client has left, if its filter lets nothing through."""
        if self.transport.is_closing():
            return
        hang_up = select.poll()
        hang_up.register(self.transport.get_extra_info("socket"), select.POLLHUP)
        if hang_up.poll(0):
            self.transport.abort()
        else:
            asyncio.get_running_loop().call_later(_HANG_UP_SECONDS, self._poll_for_hang_up)
