"""The daemon's end of one subscriber's connection."""

import asyncio
import contextlib
import os
import select
from collections.abc import Callable
from typing import cast

from sightd.core.errors import SightdError
from sightd.core.messages import Message, message, to_json
from sightd.plugins.outputs.common.filter import MAX_FILTER_BYTES, Filter
from sightd.plugins.outputs.common.gaps import GapTracker

MAX_SUBSCRIBERS = 512
MAX_UNREAD_BYTES = 64 << 10
_HANG_UP_SECONDS = 1.0


class Client(asyncio.Protocol):
    def __init__(self, everyone: set["Client"], hello: Callable[[], Message]) -> None:
        self._everyone = everyone
        self._hello = hello
        self._request: bytearray | None = bytearray()
        self._behind = False
        self._missed = GapTracker(hello)
        self.filter = Filter()
        self.gone = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if len(self._everyone) >= MAX_SUBSCRIBERS:
            self.transport.abort()
            return
        self._everyone.add(self)
        self.transport.set_write_buffer_limits(MAX_UNREAD_BYTES)
        self._write(self._hello())
        # A filter that is here already applies to the very next message, and not a turn of the loop later.
        with contextlib.suppress(OSError):
            self.data_received(os.read(self._descriptor(), MAX_FILTER_BYTES))

    def connection_lost(self, exc: Exception | None) -> None:
        self._everyone.discard(self)
        self.gone.set_result(None)

    def data_received(self, data: bytes) -> None:
        """Only the first line counts. The rest is read all the same, to see the client leave."""
        if self._request is None:
            return
        part, line_end, _ = data.partition(b"\n")
        self._request += part[: MAX_FILTER_BYTES + 1]
        if line_end or len(self._request) > MAX_FILTER_BYTES:
            self._take_filter()

    def eof_received(self) -> bool:
        """A client such as `nc` shuts only its sending side, and still reads."""
        self._take_filter()
        self._watch_for_hang_up()
        return True

    def pause_writing(self) -> None:
        self._behind = True

    def resume_writing(self) -> None:
        self._behind = False
        self._catch_up()

    def send(self, kind: str, line: bytes) -> bool:
        """False if it is lost."""
        if self._behind:
            return not self._missed.note(kind)
        if not self.transport.is_closing():
            self.transport.write(line)
        return True

    def finish(self) -> None:
        self._catch_up()
        self.transport.close()

    def _take_filter(self) -> None:
        request, self._request = self._request, None
        # What does not even start as JSON was not meant as a filter.
        if not request or not request.lstrip().startswith((b"{", b"[")):
            return
        try:
            wanted = Filter.parse(bytes(request))
            wanted.check_names(self._hello())
            self.filter = wanted
        except SightdError as error:
            self._write(message("error", reason=str(error)))

    def _watch_for_hang_up(self) -> None:
        """No write would show that it has left, if its filter lets nothing through."""
        if self.transport.is_closing():
            return
        hang_up = select.poll()
        hang_up.register(self._descriptor(), select.POLLHUP)
        if hang_up.poll(0):
            self.transport.abort()
        else:
            asyncio.get_running_loop().call_later(_HANG_UP_SECONDS, self._watch_for_hang_up)

    def _catch_up(self) -> None:
        for content in self._missed.make_up():
            self._write(content)

    def _write(self, content: Message) -> None:
        if not self.transport.is_closing():
            self.transport.write(as_line(content))

    def _descriptor(self) -> int:
        return int(self.transport.get_extra_info("socket").fileno())


def as_line(content: Message) -> bytes:
    return to_json(content).encode() + b"\n"
