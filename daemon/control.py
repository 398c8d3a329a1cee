"""The socket on which commands such as `sightd reload` find a daemon. Only its user and root may connect.

The daemon writes one JSON line with its configuration's path and its health. To a line with a `command` and its
`arguments`, it answers with a `result` or an `error`.
"""

import asyncio
import contextlib
import errno
import inspect
import json
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, TextIO

from sightd.core.errors import ConfigError, SightdError
from sightd.core.messages import Message
from sightd.plugins.outputs.socket.paths import SERVICE_SOCKET, check_private, daemon_socket, user_socket

log = logging.getLogger(__name__)

_PATTERN = "control-*.sock"
_GREETING_SECONDS = 10.0

Command = Callable[..., Any]
"""Returns what JSON can hold, or an awaitable of that, and may raise `SightdError`."""


@contextlib.asynccontextmanager
async def control_socket(
    config: Path, commands: Mapping[str, Command], health: Callable[[], Message]
) -> AsyncIterator[None]:
    """A daemon that cannot listen runs all the same, since SIGHUP reloads it too."""
    path, clients = daemon_socket().with_name(f"control-{os.getpid()}.sock"), set[asyncio.StreamWriter]()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(writer)
        # asyncio logs a handler that is cancelled, as this one is when the daemon stops during a reload.
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError, asyncio.CancelledError):
            writer.write(json.dumps({"config": str(config.absolute()), **health()}).encode() + b"\n")
            if line := await reader.readline():
                writer.write(json.dumps(await _answer(json.loads(line), commands)).encode() + b"\n")
        clients.discard(writer)

    with contextlib.ExitStack() as cleanup:
        try:
            server = await asyncio.start_unix_server(serve, sock=_listen(path, cleanup))
            cleanup.callback(server.close)
        except (OSError, SightdError) as cause:
            log.warning("commands will not find this daemon, so reload it with SIGHUP: %s", cause)
        yield
        for writer in clients:
            writer.close()


async def _answer(request: Message, commands: Mapping[str, Command]) -> Message:
    try:
        if (command := commands.get(request["command"])) is None:
            raise SightdError("the running daemon is of an older version; restart it")
        result = command(**request["arguments"])
        return {"result": await result if inspect.isawaitable(result) else result}
    except SightdError as error:
        return {"error": str(error)}


def request_reload(config: Path | None) -> Path:
    """Returns the configuration that the daemon has read again. Raises `ConfigError` if it has refused it."""
    path, problem = _ask(config, "reload", {})
    if problem:
        raise ConfigError(f"the reload failed, so the old configuration runs:\n{problem}")
    return path


def ask_daemon(config: Path | None, command: str, **arguments: object) -> Any:
    return _ask(config, command, arguments)[1]


def _ask(config: Path | None, command: str, arguments: Message) -> tuple[Path, Any]:
    with contextlib.ExitStack() as cleanup:
        daemons = _find_daemons(cleanup)
        chosen = [daemon for daemon in daemons if config is None or daemon[0] == Path(os.path.realpath(config))]
        running = ", ".join(sorted(str(path) for path, *_ in daemons))
        if len(chosen) > 1:
            raise SightdError(f"several daemons are running, with {running}; name the configuration of one")
        if not chosen:
            hint = f"those that are have {running}" if daemons else "for the service, run this with sudo"
            raise SightdError(f"no daemon of this user is running{f' with {config}' if config else ''}; {hint}")
        ((path, lines, _),) = chosen
        with contextlib.suppress(OSError):
            print(json.dumps({"command": command, "arguments": arguments}), file=lines, flush=True)
            if answer := _read(lines):
                if "error" in answer:
                    raise SightdError(answer["error"])
                return path, answer["result"]
        raise SightdError("the daemon stopped before it had answered")


def running_daemons() -> list[Message]:
    """Each one's `config`, with the `outputs` and `state_problem` of a `status`."""
    with contextlib.ExitStack() as cleanup:
        return [greeting for *_, greeting in _find_daemons(cleanup)]


def _listen(path: Path, cleanup: contextlib.ExitStack) -> socket.socket:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    check_private(path.parent)
    for other in path.parent.glob(_PATTERN):
        with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
            probe.setblocking(False)
            if probe.connect_ex(str(other)) == errno.ECONNREFUSED:
                other.unlink()
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    os.fchmod(listener.fileno(), 0o600)
    listener.bind(str(path))
    cleanup.callback(path.unlink, missing_ok=True)
    listener.listen()
    return listener


def _find_daemons(cleanup: contextlib.ExitStack) -> list[tuple[Path, TextIO, Message]]:
    """A socket that refuses is another user's, or was left by a daemon that was killed."""
    daemons: list[tuple[Path, TextIO, Message]] = []
    for folder in dict.fromkeys((SERVICE_SOCKET.parent, user_socket().parent)):
        for path in folder.glob(_PATTERN):
            connection = cleanup.enter_context(socket.socket(socket.AF_UNIX))
            connection.settimeout(_GREETING_SECONDS)
            with contextlib.suppress(OSError):
                connection.connect(str(path))
                if greeting := _read(lines := cleanup.enter_context(connection.makefile("rw"))):
                    # A reload may have to download a model.
                    connection.settimeout(None)
                    daemons.append((Path(os.path.realpath(greeting["config"])), lines, greeting))
    return daemons


def _read(lines: TextIO) -> Any:
    return json.loads(lines.readline() or "null")
