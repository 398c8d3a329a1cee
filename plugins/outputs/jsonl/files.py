"""Writes lines to a rotated file or to a pipe. After a fault, the same line is offered again."""

import errno
import os
import re
import select
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import BinaryIO

from sightd.core.errors import SightdError
from sightd.core.state import make_folder

READER_SECONDS = 0.3
_HEAD_BYTES = 64 << 10


def is_stream(path: Path) -> bool:
    """/dev/stdout is one even when it leads to a file, which is then not sightd's to rotate."""
    return path.parent in (Path("/dev"), Path("/dev/fd")) or path.is_fifo() or path.is_char_device()


class RotatingFile:
    """The file is opened for each line, so anyone may move, empty or delete it."""

    def __init__(self, path: Path, max_bytes: float, old_files: int) -> None:
        self._path, self._max_bytes, self._old_files = path, max_bytes, old_files

    def open(self) -> BinaryIO:
        if os.path.exists(self._path) and not _holds_messages(self._path):
            advice = "move it away, or set outputs.jsonl.path"
            raise SightdError(f"{self._path} holds something other than sightd's messages; {advice}")
        make_folder(self._path.parent)
        return open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o640))

    def append(self, line: bytes) -> None:
        with self.open() as file:
            size = file.tell()
            # A full disk may have left the start of this line, and a crash the start of another.
            file.seek(max(0, size - len(line)))
            torn = file.read().rpartition(b"\n")[2]
            rest = line.removeprefix(torn) if line.startswith(torn) else b"\n" + line
            # A line that is begun is finished in the same file, and one beyond the limit gets a file to itself.
            if size == 0 or len(rest) < len(line) or size + len(rest) <= self._max_bytes:
                file.write(rest)
                return
        self._rotate(self._path.resolve())
        self.append(line)

    def _rotate(self, path: Path) -> None:
        if not self._old_files:
            path.unlink()
            return
        numbered = (Path(f"{path}.{number}") for number in range(1, self._old_files + 1))
        names = [name for name in numbered if not os.path.lexists(name) or _is_replaceable(name)]
        if not names:
            raise SightdError(f"{path} is full, and {path.name}.1 is not sightd's to replace; move it away")
        handler = RotatingFileHandler(path, backupCount=len(names), delay=True)
        # It goes round the names that hold something else.
        handler.namer = lambda name: str(names[int(name.rpartition(".")[2]) - 1])
        handler.doRollover()
        handler.close()


class Stream:
    """A named pipe or a device. It stays open, since a reader takes each close for the end."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._written = 0

    def append(self, path: Path, line: bytes) -> None:
        try:
            if self._descriptor is not None and not os.path.samestat(os.fstat(self._descriptor), path.stat()):
                self.close()
            if self._descriptor is None:
                self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
            writable = select.poll()
            writable.register(self._descriptor, select.POLLOUT)
            while self._written < len(line):
                if not writable.poll(1000 * READER_SECONDS):
                    raise SightdError(f"the reader of {path} does not keep up")
                self._written += os.write(self._descriptor, line[self._written :])
            self._written = 0
        except OSError as cause:
            self.close()
            if cause.errno in (errno.ENXIO, errno.EPIPE):
                raise SightdError(f"nobody reads {path}") from None
            raise

    def close(self) -> None:
        descriptor, self._descriptor, self._written = self._descriptor, None, 0
        if descriptor is not None:
            os.close(descriptor)


def _is_replaceable(path: Path) -> bool:
    return not path.is_symlink() and os.access(path, os.R_OK) and _holds_messages(path)


def _holds_messages(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    # A power cut may leave zeros in place of what was written last, or only the start of the first line.
    text = head.lstrip(b"\0\n")
    is_torn = b'{"v":1,"type":"'.startswith(text) and len(head) < _HEAD_BYTES
    return is_torn or bool(re.match(rb'\{"v":\d+,"type":"', text))
