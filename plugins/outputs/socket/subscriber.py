"""The reading side of the socket."""

import contextlib
import json
import socket
import time
from collections.abc import Generator, Iterable
from numbers import Real
from pathlib import Path

from sightd.core.backoff import Backoff
from sightd.core.errors import SightdError
from sightd.core.files import StrPath, as_path
from sightd.core.messages import Message
from sightd.plugins.outputs.common.filter import Filter
from sightd.plugins.outputs.socket import paths

_RETRY_SECONDS = 0.05
_MAX_RECONNECT_SECONDS = 2.0
_MAX_LINE = 16 << 20


class _AbsentError(SightdError):
    """No daemon answers, though one may later."""


class _PermissionError(SightdError):
    """The socket's permissions keep this user out, which waiting without end would only hide."""


def subscribe(
    path: StrPath | None = None,
    *,
    wait: float = 0,
    reconnect: bool = False,
    types: Iterable[str] | None = None,
    cameras: Iterable[str] | None = None,
    labels: Iterable[str] | None = None,
    min_score: float | None = None,
) -> Generator[Message, None, None]:
    """Connects to a daemon, and yields its messages until it stops.

    Without `path`, the service's socket is tried and then the user's own. For up to `wait` seconds,
    a daemon that is not there yet is waited for. With `reconnect` it is waited for without end, at first and
    whenever it stops, and each connection starts with a `hello`. The other arguments make up a filter.
    """
    named = None if path is None else as_path(path, "the socket")
    request = _request(types=types, cameras=cameras, labels=labels, min_score=min_score)
    wanted = Filter.parse(request or b"{}")
    if reconnect:
        return _endless_messages(named, request, wanted)
    deadline = time.monotonic() + wait
    while True:
        try:
            return _messages(*_find_daemon(named, request), wanted)
        except (_AbsentError, _PermissionError) as error:
            if not time.monotonic() < deadline:
                raise SightdError(str(error)) from None
        time.sleep(_RETRY_SECONDS)


def _request(**parts: object) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, str):
            return [value]
        if isinstance(value, Iterable):
            return list(value)
        # NumPy's numbers are not JSON's.
        return float(value) if isinstance(value, Real) and not isinstance(value, int) else value

    given = {key: plain(value) for key, value in parts.items() if value is not None}
    return json.dumps(given, default=repr).encode() if given else b""


def _endless_messages(path: Path | None, request: bytes, wanted: Filter) -> Generator[Message, None, None]:
    backoff = Backoff(_RETRY_SECONDS, _MAX_RECONNECT_SECONDS)
    while True:
        with contextlib.suppress(_AbsentError):
            yield from _messages(*_find_daemon(path, request), wanted)
            backoff.reset()
        time.sleep(backoff.next_pause())


def _find_daemon(path: Path | None, request: bytes) -> tuple[socket.socket, Path]:
    own = paths.user_socket()
    problems = []
    error: type[SightdError] = _AbsentError
    for candidate in [path] if path else [paths.SERVICE_SOCKET, own]:
        try:
            connection = _connect(candidate, private=path is None and candidate == own)
        except PermissionError:
            problems.append(f"{candidate} is closed to this user, who must be in the socket's group")
            error = _PermissionError
        except OSError:
            problems.append(f"nothing listens on {candidate}")
        else:
            # If the daemon has hung up already, reading will show it.
            with contextlib.suppress(OSError):
                if request:
                    connection.sendall(request + b"\n", socket.MSG_NOSIGNAL)
            return connection, candidate
    raise error(f'{", and ".join(problems)}; is "sightd run" running?')


def _connect(path: Path, *, private: bool) -> socket.socket:
    paths.check_length(path)
    if private:
        paths.check_private(path.parent)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def _messages(connection: socket.socket, path: Path, wanted: Filter) -> Generator[Message, None, None]:
    greeted = False
    with connection, connection.makefile("rb") as lines:
        try:
            # A line with no end was cut off when the daemon stopped.
            while (line := lines.readline(_MAX_LINE)).endswith(b"\n"):
                content, greeted = _parse(line, path), True
                if content["type"] == "error":
                    raise SightdError(content.get("reason", f"the daemon on {path} refused the filter"))
                # The daemon may have sent this before it read the filter.
                if part := wanted.apply(content):
                    yield part
        except ConnectionResetError:
            pass
    if not greeted:
        raise _AbsentError(f"the daemon on {path} hung up at once: it failed to start, or has too many subscribers")


def _parse(line: bytes, path: Path) -> Message:
    try:
        if isinstance(content := json.loads(line), dict) and "type" in content:
            return content
    except ValueError:
        pass
    raise SightdError(f"{path} does not speak sightd's JSON lines; is it another program's socket?")
