"""Publishes JSON lines on a Unix socket. A slow reader misses messages and delays nobody."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from sightd.core.messages import Message
from sightd.plugins.context import OutputContext
from sightd.plugins.outputs.common.socket_file import KEEP_FILE, USER_AND_GROUP, bind_path
from sightd.plugins.outputs.common.subscribers import broadcast
from sightd.plugins.outputs.socket.activation import inherited_listeners
from sightd.plugins.outputs.socket.client import MAX_CLIENTS, Client
from sightd.plugins.outputs.socket.paths import SERVICE_SOCKET, check_length, check_private, daemon_socket

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.5
_open_outputs: set["SocketOutput"] = set()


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
    wants_status = wants_context = True
    context: OutputContext

    def __init__(self, options: SocketOptions) -> None:
        self.path = options.writes_to
        self._is_named = options.path is not None
        self._clients: set[Client] = set()
        self._cleanup = contextlib.ExitStack()

    def __str__(self) -> str:
        return str(self.path)

    def open(self) -> None:
        """Listens at once, so that those who connect while the model loads wait and miss nothing."""
        _open_outputs.add(self)
        self._cleanup.callback(_open_outputs.remove, self)
        inherited = inherited_listeners()
        if inherited and not self._is_named:
            self.path = next(iter(inherited))
        if listener := inherited.get(Path(os.path.abspath(self.path))):
            self._listener = self._cleanup.enter_context(listener.dup())
            return
        check_length(self.path)
        if not self._is_named and self.path != SERVICE_SOCKET:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            check_private(self.path.parent)
        self._listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        bind_path(self._bind, self.path, self._cleanup, "outputs.socket.path")
        self._listener.listen(MAX_CLIENTS)

    async def start(self, hello: Callable[[], Message]) -> None:
        # Only by now has every output had its turn to take it.
        for unused in inherited_listeners().keys() - {Path(os.path.abspath(output.path)) for output in _open_outputs}:
            log.warning('nobody serves systemd\'s socket %s; run "sightd service install" again', unused)
        server = await asyncio.get_running_loop().create_unix_server(
            lambda: Client(self._clients, hello), sock=self._listener, backlog=MAX_CLIENTS, **KEEP_FILE
        )
        self._cleanup.callback(server.close)

    def publish(self, message: Message) -> None:
        self.context.lost += broadcast(message, self._clients)

    async def close(self) -> None:
        self._cleanup.close()
        for client in self._clients:
            client.catch_up()
            client.transport.close()
        if self._clients:
            await asyncio.wait([client.closed for client in self._clients], timeout=_FLUSH_SECONDS)
        for client in self._clients:
            client.transport.abort()

    def _bind(self, path: str) -> None:
        # The file is created with this mode, less the umask, so it is never open to others.
        os.fchmod(self._listener.fileno(), USER_AND_GROUP)
        self._listener.bind(path)
