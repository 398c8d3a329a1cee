"""Publishes JSON lines on a Unix socket. A slow reader misses messages and delays nobody."""

import asyncio
import contextlib
import os
import select
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, cast

from sightd.core.errors import SightdError
from sightd.core.messages import Message, message, to_json
from sightd.plugins.outputs.socket_paths import SERVICE_SOCKET, check_length, check_private, daemon_socket

MAX_SUBSCRIBERS = 512
MAX_UNREAD_BYTES = 64 << 10
_FLUSH_SECONDS = 0.5


@dataclass(frozen=True)
class SocketOptions:
    path: Path | None = None

    def __post_init__(self) -> None:
        if self.path:
            check_length(self.path)


class SocketOutput:
    Options: ClassVar[type] = SocketOptions

    def __init__(self, options: SocketOptions) -> None:
        self.path = options.path or daemon_socket()
        self._private = options.path is None and self.path != SERVICE_SOCKET
        self._subscribers: set[_Subscriber] = set()
        self._cleanup = contextlib.ExitStack()

    def __str__(self) -> str:
        return str(self.path)

    def open(self) -> None:
        """Listens at once, so that those who connect while the model loads wait and miss nothing."""
        check_length(self.path)
        self._listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        try:
            self.path.parent.mkdir(0o700 if self._private else 0o755, parents=True, exist_ok=True)
            if self._private:
                check_private(self.path.parent)
            self._remove_stale()
            self._listener.bind(str(self.path))
            self._cleanup.callback(self._remove_own, self.path.stat())
            self.path.chmod(0o660)
            self._listener.listen(MAX_SUBSCRIBERS)
        except OSError as cause:
            problem = f"cannot listen on {self.path}: {cause.strerror}"
            raise SightdError(f"{problem}; set outputs.socket.path to a place that this user may write") from None

    async def start(self, hello: Callable[[], Message]) -> None:
        server = await asyncio.get_running_loop().create_unix_server(
            lambda: _Subscriber(self._subscribers, hello), sock=self._listener, backlog=MAX_SUBSCRIBERS
        )
        self._cleanup.callback(server.close)

    def publish(self, message: Message) -> None:
        line = _line(message)
        for subscriber in self._subscribers:
            subscriber.send(line)

    async def close(self) -> None:
        self._cleanup.close()
        for subscriber in self._subscribers:
            subscriber.finish()
        if self._subscribers:
            await asyncio.wait([subscriber.gone for subscriber in self._subscribers], timeout=_FLUSH_SECONDS)
        for subscriber in self._subscribers:
            subscriber.transport.abort()

    def _remove_stale(self) -> None:
        if not os.path.lexists(self.path):
            return
        if not self.path.is_socket():
            raise SightdError(f"{self.path} exists and is not a socket; move it, or set outputs.socket.path")
        with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(BlockingIOError):
            probe.setblocking(False)
            try:
                probe.connect(str(self.path))
            except ConnectionRefusedError:
                self.path.unlink()
                return
        raise SightdError(f"a daemon already listens on {self.path}; stop it, or set outputs.socket.path")

    def _remove_own(self, own: os.stat_result) -> None:
        with contextlib.suppress(OSError):
            if os.path.samestat(own, self.path.stat()):
                self.path.unlink()


class _Subscriber(asyncio.Protocol):
    def __init__(self, everyone: set["_Subscriber"], hello: Callable[[], Message]) -> None:
        self._everyone = everyone
        self._hello = hello
        self._behind = False
        self._missed = 0
        self.gone = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if len(self._everyone) >= MAX_SUBSCRIBERS:
            self.transport.abort()
            return
        self._everyone.add(self)
        self.transport.set_write_buffer_limits(MAX_UNREAD_BYTES)
        self.send(_line(self._hello()))

    def connection_lost(self, exc: Exception | None) -> None:
        self._everyone.discard(self)
        self.gone.set_result(None)

    def eof_received(self) -> bool:
        """A client such as `nc` shuts only its sending side, and still reads."""
        hang_up = select.poll()
        hang_up.register(self.transport.get_extra_info("socket"), select.POLLHUP)
        return not hang_up.poll(0)

    def pause_writing(self) -> None:
        self._behind = True

    def resume_writing(self) -> None:
        self._behind = False
        self._report_gap()

    def send(self, line: bytes) -> None:
        if self._behind:
            self._missed += 1
        elif not self.transport.is_closing():
            self.transport.write(line)

    def finish(self) -> None:
        self._report_gap()
        self.transport.close()

    def _report_gap(self) -> None:
        if self._missed and not self.transport.is_closing():
            self.transport.write(_line(message("gap", missed=self._missed)))
        self._missed = 0


def _line(content: Message) -> bytes:
    return to_json(content).encode() + b"\n"
