"""Listens at a path, and removes neither another program's socket nor any other file."""

import contextlib
import os
import socket
from pathlib import Path

from sightd.core.errors import SightdError

_USER_AND_GROUP = 0o660


def listen_at(listener: socket.socket, path: Path, backlog: int, cleanup: contextlib.ExitStack, key: str) -> None:
    """`key` is the setting that names the path. Raises `OSError` too."""
    _remove_stale(path, key)
    # The file is born with this mode, less the umask, so it is never open to others.
    os.fchmod(listener.fileno(), _USER_AND_GROUP)
    listener.bind(str(path))
    cleanup.callback(_remove_own, path, path.stat())
    path.chmod(_USER_AND_GROUP)
    listener.listen(backlog)


def cannot_listen(path: Path, cause: OSError, key: str) -> SightdError:
    return SightdError(f"cannot listen on {path}: {cause.strerror}; set {key} to a place that this user may write")


def _remove_stale(path: Path, key: str) -> None:
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise SightdError(f"{path} exists and is not a socket; move it, or set {key}")
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(BlockingIOError):
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise SightdError(f"a daemon already listens on {path}; stop it, or set {key}")


def _remove_own(path: Path, own: os.stat_result) -> None:
    with contextlib.suppress(OSError):
        if os.path.samestat(own, path.stat()):
            path.unlink()
