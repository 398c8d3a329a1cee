"""A ZMQ address to listen on."""

import contextlib
import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.plugins.outputs.socket.paths import check_length

_HOST_NAMES = {"*": "0.0.0.0", "localhost": "127.0.0.1"}


@dataclass(frozen=True)
class TcpEndpoint:
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    def __str__(self) -> str:
        return f"tcp://{self.address if self.address.version == 4 else f'[{self.address}]'}:{self.port}"


@dataclass(frozen=True)
class IpcEndpoint:
    path: Path

    def __str__(self) -> str:
        return f"ipc://{self.path}"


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
