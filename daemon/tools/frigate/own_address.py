"""An address at which other machines can reach this one."""

import contextlib
import fcntl
import socket
import struct
from pathlib import Path

_SIOCGIFADDR = 0x8915
_ADDRESS_IN_REPLY = slice(20, 24)


def own_address() -> str:
    """That of the interface with the default route, or else this machine's name. Nothing is sent to find it."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        for interface, destination, *_ in map(str.split, Path("/proc/net/route").read_text().splitlines()):
            if destination == "00000000":
                reply = fcntl.ioctl(any_socket, _SIOCGIFADDR, struct.pack("256s", interface.encode()))
                return socket.inet_ntoa(reply[_ADDRESS_IN_REPLY])
    return socket.gethostname()
