"""The reading side of the socket."""

import json
import socket
import time
from collections.abc import Generator
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.core.files import StrPath, as_path
from sightd.core.messages import Message
from sightd.plugins.outputs import socket_paths

_RETRY_SECONDS = 0.05
_LONGEST_LINE = 16 << 20


def subscribe(path: StrPath | None = None, *, wait: float = 0) -> Generator[Message, None, None]:
    """Connects to a daemon, and yields its messages until it stops.

    Without `path`, the service's socket is tried and then the user's own. For up to `wait` seconds,
    a daemon that is not there yet is waited for.
    """
    deadline = time.monotonic() + wait
    while True:
        own = socket_paths.user_socket()
        paths = [socket_paths.SERVICE_SOCKET, own] if path is None else [as_path(path, "the socket")]
        problems = []
        for candidate in paths:
            try:
                return _messages(_connect(candidate, private=path is None and candidate == own), candidate)
            except PermissionError:
                problems.append(f"{candidate} is closed to this user, who must be in the socket's group")
            except OSError:
                problems.append(f"nothing listens on {candidate}")
        if not time.monotonic() < deadline:
            raise SightdError(f'{", and ".join(problems)}; is "sightd run" running?')
        time.sleep(_RETRY_SECONDS)


def _connect(path: Path, *, private: bool) -> socket.socket:
    socket_paths.check_length(path)
    if private:
        socket_paths.check_private(path.parent)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def _messages(connection: socket.socket, path: Path) -> Generator[Message, None, None]:
    greeted = False
    with connection, connection.makefile("rb") as lines:
        try:
            # A line with no end was cut off when the daemon stopped.
            while (line := lines.readline(_LONGEST_LINE)).endswith(b"\n"):
                yield _parse(line, path)
                greeted = True
        except ConnectionResetError:
            pass
    if not greeted:
        raise SightdError(f"the daemon on {path} hung up at once: it failed to start, or has too many subscribers")


def _parse(line: bytes, path: Path) -> Message:
    try:
        if isinstance(content := json.loads(line), dict) and "type" in content:
            return content
    except ValueError:
        pass
    raise SightdError(f"{path} does not speak sightd's JSON lines; is it another program's socket?")
