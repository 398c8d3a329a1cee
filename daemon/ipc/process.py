"""The supervisor's end of a worker. Whatever touches a driver is a process, as a thread cannot be killed."""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterable
from typing import Any

from sightd.core.registry import installed_plugins
from sightd.daemon.ipc.messages import LENGTH, WorkerLostError, pack

_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.01
_SYSTEMD_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES")


class Worker:
    def __init__(
        self, process: subprocess.Popen[bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer
        self.pid = process.pid

    @property
    def is_suspended(self) -> bool:
        try:
            return os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False

    def send(self, content: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(pack(content))

    async def receive(self, timeout: float | None) -> Any:
        """Raises an error that the worker sends. After `TimeoutError` or `WorkerLostError` it is of no more use."""
        try:
            async with asyncio.timeout(timeout):
                (length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
                report = pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            await _exited(self._process)
            status = self._process.returncode or 0
            raise WorkerLostError(signal.strsignal(-status) if status < 0 else f"exit status {status}") from None
        if isinstance(report, Exception):
            raise report
        return report


@contextlib.asynccontextmanager
async def spawn(module: str, descriptors: Iterable[int], blas_threads: int | None) -> AsyncIterator[Worker]:
    """The worker is asked to end with the block, and killed if it does not."""
    environment = {name: value for name, value in os.environ.items() if name not in _SYSTEMD_VARIABLES}
    if blas_threads:
        environment["OPENBLAS_NUM_THREADS"] = str(blas_threads)
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        try:
            # -P keeps the working folder from hiding a module. In its own session, Ctrl-C does not reach it.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), *map(os.path.abspath, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                pass_fds=(theirs.fileno(), *descriptors),
                env=environment,
                start_new_session=True,
            )
        except OSError as cause:
            writer.close()
            raise WorkerLostError(f"it cannot start: {cause.strerror}") from None
    try:
        writer.write(pack(installed_plugins()))
        yield Worker(process, reader, writer)
    finally:
        process.terminate()
        # A stopped worker can then close its camera too.
        process.send_signal(signal.SIGCONT)
        writer.transport.abort()
        try:
            await _exited(process)
        finally:
            # Its whole group, as a driver or a plugin may have started processes of its own.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            await writer.wait_closed()
        await _exited(process)


async def _exited(process: subprocess.Popen[bytes]) -> None:
    """Waits only a short while, since a process inside a hung driver may never end."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
