"""A worker's entry point, and its blocking channel to the supervisor."""

import contextlib
import ctypes
import logging
import pickle
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from sightd.core.errors import SightdError
from sightd.core.log import log_to_stderr
from sightd.core.registry import describe_fault, set_installed_plugins
from sightd.daemon.heap import keep_worker_heap_small
from sightd.daemon.ipc.messages import LENGTH, WorkerCrashedError, pack

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1


class Channel:
    """Ends the worker when the supervisor has gone, so that a camera's own `ConnectionError` is not taken for that."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._sending = connection, threading.Lock()
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, content: object) -> None:
        """Any thread may send, but only one may receive."""
        try:
            with self._sending:
                self._connection.sendall(pack(content))
        except ConnectionError:
            _exit()

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Sends the block's exception to the supervisor, which raises it."""
        try:
            yield
        except SightdError as error:
            # A plugin's own subclass may not survive pickling.
            self.send(error if type(error).__module__.startswith("sightd.") else SightdError(str(error)))
        except MemoryError:
            raise
        except Exception as cause:
            log.exception("a worker raised an exception")
            self.send(WorkerCrashedError(describe_fault(cause)))

    def has_message(self) -> bool:
        return bool(self._poll.poll(0))

    def receive(self) -> Any:
        (length,) = LENGTH.unpack(self._read(LENGTH.size))
        return pickle.loads(self._read(length))

    def _read(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            try:
                more = self._connection.recv(length - len(data))
            except ConnectionError:
                more = b""
            if not more:
                _exit()
            data += more
        return data


def serve(work: Callable[[Channel], None]) -> None:
    """Runs `work` on the channel that the first argument names. The others are the supervisor's import path."""
    # So that every plugin that the supervisor found is found here too.
    sys.path += [folder for folder in sys.argv[2:] if folder not in sys.path]
    # A worker stuck in a driver would not notice that a killed supervisor's socket has closed.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # An exception, so that cameras are closed and partial downloads removed.
    signal.signal(signal.SIGTERM, _exit)
    log_to_stderr()
    channel = Channel(socket.socket(fileno=int(sys.argv[1])))
    keep_worker_heap_small()
    try:
        set_installed_plugins(channel.receive())
        with channel.reporting_errors():
            work(channel)
        # Leaving first could reset the socket under the last message, before the supervisor has read it.
        while True:
            channel.receive()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _exit(*_: object) -> NoReturn:
    sys.exit(0)
