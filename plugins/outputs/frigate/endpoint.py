"""A ZMQ address to listen on, and the listening socket for it."""

import contextlib
import ipaddress
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.plugins.outputs.common.unix_listener import cannot_listen, listen_at
from sightd.plugins.outputs.socket.paths import check_length

_HOST_NAMES = {"*": "0.0.0.0", "localhost": "127.0.0.1"}
_KEY = "outputs.frigate.endpoint"


@dataclass(frozen=True)
class TcpEndpoint:
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    def __str__(self) -> str:
        return f"tcp://{self.address if self.address.version == 4 else f'[{self.address}]'}:{self.port}"

    def listen(self, _: contextlib.ExitStack) -> socket.socket:
        family = socket.AF_INET if self.address.version == 4 else socket.AF_INET6
        try:
            return socket.create_server((str(self.address), self.port), family=family)
        except OSError as cause:
            reason = os.strerror(cause.errno or 0)
            raise SightdError(f"cannot listen on {self}: {reason}; set {_KEY} to a free port of this machine") from None


@dataclass(frozen=True)
class IpcEndpoint:
    path: Path

    def __str__(self) -> str:
        return f"ipc://{self.path}"

    def listen(self, cleanup: contextlib.ExitStack) -> socket.socket:
        """Not left to ZMQ, which deletes whatever is at the path, even another daemon's socket."""
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                self.path.parent.mkdir(0o755, parents=True, exist_ok=True)
                listen_at(listener, self.path, socket.SOMAXCONN, cleanup, _KEY)
            except OSError as cause:
                raise cannot_listen(self.path, cause, _KEY) from None
            return listener.dup()


Endpoint = TcpEndpoint | IpcEndpoint


def parse_endpoint(text: str) -> Endpoint:
    if match := re.fullmatch(r"ipc://(/[^\0]*[^\0/])", text):
        check_length(path := Path(match[1]))
        return IpcEndpoint(path)
    if (match := re.fullmatch(r"tcp://(?:\[(.+)\]|([^:]+)):(\d{1,5})", text)) and 0 < int(match[3]) < 65_536:
        host = match[1] or match[2]
        with contextlib.suppress(ValueError):
            return TcpEndpoint(ipaddress.ip_address(_HOST_NAMES.get(host, host)), int(match[3]))
    raise SightdError(
        "expected an IP address of this machine (or * for all) and a port, as in tcp://127.0.0.1:5555, "
        "or an absolute path, as in ipc:///run/sightd/frigate.sock"
    )
