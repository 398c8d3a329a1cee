"""A worker's life: its channel to the supervisor, and its end."""

import ctypes
import pickle
import select
import signal
import socket
import sys
from collections.abc import Callable

from sightd.core.errors import SightdError
from sightd.core.log import log_to_stderr
from sightd.daemon.protocol import LENGTH, Failed, pack

_PR_SET_PDEATHSIG = 1


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, content: object) -> None:
        self._connection.sendall(pack(content))

    def has_message(self) -> bool:
        return bool(self._poll.poll(0))

    def receive(self) -> object:
        (length,) = LENGTH.unpack(self._read(LENGTH.size))
        return pickle.loads(self._read(length))

    def _read(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            if not (more := self._connection.recv(length - len(data))):
                raise ConnectionResetError
            data += more
        return data


def serve(work: Callable[[Channel], None]) -> None:
    """Runs `work` on the channel that the first argument names."""
    # A worker stuck in a driver would not notice that a killed supervisor's socket has closed.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # An exception, so that cameras are closed and partial downloads removed.
    signal.signal(signal.SIGTERM, _leave)
    log_to_stderr()
    channel = Channel(socket.socket(fileno=int(sys.argv[1])))
    try:
        try:
            work(channel)
        except SightdError as error:
            channel.send(Failed(error))
        # Leaving first could reset the socket under the last message, before the supervisor has read it.
        while True:
            channel.receive()
    except (BrokenPipeError, ConnectionResetError):
        pass
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _leave(*_: object) -> None:
    sys.exit(0)
