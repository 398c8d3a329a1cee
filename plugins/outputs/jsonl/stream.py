"""Writes lines to a named pipe or a device, whose reader may come, go and stall."""

import errno
import os
import select
from collections.abc import Sequence
from pathlib import Path

from sightd.core.errors import SightdError

PATIENCE_SECONDS = 0.3


def is_stream(path: Path) -> bool:
    """/dev/stdout is one even when it leads to a file, which is then not sightd's to rotate."""
    return path.parent in (Path("/dev"), Path("/dev/fd")) or path.is_fifo() or path.is_char_device()


class Stream:
    """It stays open, since a reader takes each close for the end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._written = 0

    def append(self, lines: Sequence[bytes]) -> int:
        """How many of them went out whole, which may be none. The rest are to be offered again."""
        try:
            return self._write(lines[0])
        except OSError as cause:
            self.close()
            if cause.errno in (errno.ENXIO, errno.EPIPE):
                raise SightdError(f"nobody reads {self._path}") from None
            raise

    def close(self) -> None:
        descriptor, self._descriptor, self._written = self._descriptor, None, 0
        if descriptor is not None:
            os.close(descriptor)

    def _write(self, line: bytes) -> int:
        if self._descriptor is not None and not os.path.samestat(os.fstat(self._descriptor), self._path.stat()):
            self.close()
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
        room = select.poll()
        room.register(self._descriptor, select.POLLOUT)
        if not room.poll(1000 * PATIENCE_SECONDS):
            raise SightdError(f"the reader of {self._path} does not keep up")
        self._written = (self._written + os.write(self._descriptor, line[self._written :])) % len(line)
        return 0 if self._written else 1
