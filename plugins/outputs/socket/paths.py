"""Where the socket is when nobody names it."""

import os
import stat
from pathlib import Path

from sightd.core.errors import SightdError

SERVICE_SOCKET = Path("/run/sightd/sightd.sock")
_MAX_PATH = 107


def daemon_socket() -> Path:
    """The service's path under the shipped systemd unit, and otherwise the user's own."""
    if str(SERVICE_SOCKET.parent) in os.environ.get("RUNTIME_DIRECTORY", "").split(":"):
        return SERVICE_SOCKET
    return user_socket()


def user_socket() -> Path:
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    # After sudo or su, the variable may still name another user's folder.
    if os.path.isdir(runtime) and runtime.stat().st_uid == os.getuid():
        return runtime / "sightd" / SERVICE_SOCKET.name
    return Path(f"/tmp/sightd-{os.getuid()}") / SERVICE_SOCKET.name


def check_private(folder: Path) -> None:
    """Anyone can make a folder in /tmp, and could then stand in for the daemon."""
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise SightdError(f"{folder} is not this user's own private folder; remove it, or name another socket")


def check_length(path: Path) -> None:
    if (length := len(os.fsencode(path))) > _MAX_PATH:
        raise SightdError(f"the socket path {path} has {length} bytes, but Linux allows {_MAX_PATH}")
