"""Publishes JSON lines on a Unix socket. A slow reader misses messages and delays nobody."""

import asyncio
import contextlib
import logging
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from sightd.core.messages import Message
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.common.unix_listener import cannot_listen, listen_at
from sightd.plugins.outputs.socket.activation import inherited_listeners
from sightd.plugins.outputs.socket.client import MAX_SUBSCRIBERS, Client, as_line
from sightd.plugins.outputs.socket.paths import SERVICE_SOCKET, check_length, check_private, daemon_socket

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.5
_KEY = "outputs.socket.path"
# From 3.13 on, asyncio removes the file of any server that it closes, even when the file is systemd's.
_KEEP_FILE: dict[str, Any] = {"cleanup_socket": False} if sys.version_info >= (3, 13) else {}


@dataclass(frozen=True)
class SocketOptions:
    path: Path | None = None

    def __post_init__(self) -> None:
        if self.path:
            check_length(self.path)

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_socket()


class SocketOutput:
    Options: ClassVar[type] = SocketOptions
    wants_status: ClassVar[bool] = True

    def __init__(self, options: SocketOptions) -> None:
        self.path = options.writes_to
        self.lost = 0
        self._is_named = options.path is not None
        self._private = options.path is None and self.path != SERVICE_SOCKET
        self._subscribers: set[Client] = set()
        self._cleanup = contextlib.ExitStack()

    def __str__(self) -> str:
        return str(self.path)

    def open(self) -> None:
        """Listens at once, so that those who connect while the model loads wait and miss nothing."""
        inherited = inherited_listeners()
        if inherited and not self._is_named:
            self.path = next(iter(inherited))
        if listener := inherited.get(Path(os.path.abspath(self.path))):
            self._listener = self._cleanup.enter_context(listener.dup())
            return
        for unused in inherited:
            log.warning('nobody serves systemd\'s socket %s; run "sightd service install" again', unused)
        self._listen()

    async def start(self, hello: Callable[[], Message]) -> None:
        server = await asyncio.get_running_loop().create_unix_server(
            lambda: Client(self._subscribers, hello), sock=self._listener, backlog=MAX_SUBSCRIBERS, **_KEEP_FILE
        )
        self._cleanup.callback(server.close)

    def publish(self, message: Message) -> None:
        """Encodes it once for each filter that is in use, however many share that filter."""
        lines: dict[Filter, bytes | None] = {}
        for subscriber in self._subscribers:
            if subscriber.filter not in lines:
                wanted = subscriber.filter.apply(message)
                lines[subscriber.filter] = None if wanted is None else as_line(wanted)
            if (line := lines[subscriber.filter]) and not subscriber.send(message["type"], line):
                self.lost += 1

    async def close(self) -> None:
        self._cleanup.close()
        for subscriber in self._subscribers:
            subscriber.finish()
        if self._subscribers:
            await asyncio.wait([subscriber.gone for subscriber in self._subscribers], timeout=_FLUSH_SECONDS)
        for subscriber in self._subscribers:
            subscriber.transport.abort()

    def _listen(self) -> None:
        check_length(self.path)
        self._listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        try:
            self.path.parent.mkdir(0o700 if self._private else 0o755, parents=True, exist_ok=True)
            if self._private:
                check_private(self.path.parent)
            listen_at(self._listener, self.path, MAX_SUBSCRIBERS, self._cleanup, _KEY)
        except OSError as cause:
            raise cannot_listen(self.path, cause, _KEY) from None
