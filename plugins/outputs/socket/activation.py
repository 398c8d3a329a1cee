"""The listening sockets that systemd hands over."""

import functools
import os
import socket
from pathlib import Path

from sightd.core.errors import SightdError

_FIRST_DESCRIPTOR = 3


@functools.cache
def inherited_listeners() -> dict[Path, socket.socket]:
    """By path. They are kept for the life of the process, and neither they nor their variables reach its children."""
    owner, count, _ = (os.environ.pop(name, "") for name in ("LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"))
    if owner != str(os.getpid()) or not count.isdecimal():
        return {}
    listeners = map(_adopt, range(_FIRST_DESCRIPTOR, _FIRST_DESCRIPTOR + int(count)))
    return {Path(listener.getsockname()): listener for listener in listeners}


def _adopt(descriptor: int) -> socket.socket:
    try:
        listener = socket.socket(fileno=descriptor)
    except OSError as cause:
        raise SightdError(f"LISTEN_FDS promises a socket at descriptor {descriptor}: {cause.strerror}") from None
    listener.set_inheritable(False)
    is_unix_stream = listener.family == socket.AF_UNIX and listener.type == socket.SOCK_STREAM
    # An abstract name comes as bytes, and has no permissions.
    has_path = isinstance(listener.getsockname(), str)
    if not (is_unix_stream and has_path and listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)):
        listener.close()
        raise SightdError(
            "systemd passed the wrong kind of socket; sightd.socket needs ListenStream=/PATH and Accept=no"
        )
    return listener
