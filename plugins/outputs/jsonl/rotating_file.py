"""Appends lines to a file of limited size. It keeps no state, so anyone may move, empty or delete the file."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.plugins.outputs.common.paths import make_folder

_USER_AND_GROUP = 0o640
_HEAD_BYTES = 64 << 10
_OPENING = b'{"v":1,"type":"'


class RotatingFile:
    def __init__(self, path: Path, max_bytes: int, old_files: int) -> None:
        self._path, self._max_bytes, self._old_files = path, max_bytes, old_files

    def append(self, lines: Sequence[bytes]) -> int:
        """How many of them are now whole in the file, which may be none. The rest are to be offered again."""
        make_folder(self._path.parent)
        descriptor = self.open()
        try:
            size = os.fstat(descriptor).st_size
            first = _continuing(descriptor, size, lines[0])
            # A line that is begun is finished in the same file, and one beyond the limit gets a file to itself.
            if size and len(first) >= len(lines[0]) and size + len(first) > self._max_bytes:
                self._rotate()
                return 0
            data = bytearray(first)
            for line in lines[1:]:
                if size + len(data) + len(line) > self._max_bytes:
                    break
                data += line
            written = os.write(descriptor, data)
            return data.count(b"\n", len(first) - 1, written)
        finally:
            os.close(descriptor)

    def open(self) -> int:
        descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, _USER_AND_GROUP)
        try:
            if not _holds_messages(descriptor):
                raise SightdError(
                    f"{self._path} holds something other than sightd's messages; "
                    "move it away, or set outputs.jsonl.path"
                )
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _rotate(self) -> None:
        current = self._path.resolve()
        if not self._old_files:
            current.unlink()
            return
        numbered = (current.with_name(f"{current.name}.{number}") for number in range(1, self._old_files + 1))
        names = [current, *filter(_is_free_or_own, numbered)]
        if len(names) == 1:
            raise SightdError(f"{current} is full, and {current.name}.1 is not sightd's to replace; move it away")
        # Only up to the first free name, so that a rotation that was cut short loses nothing when it is repeated.
        last = next((index for index, name in enumerate(names) if not name.exists()), len(names) - 1)
        for index in range(last, 0, -1):
            names[index - 1].replace(names[index])


def _continuing(descriptor: int, size: int, line: bytes) -> bytes:
    """What to write so that the file ends in this whole line. A full disk may have taken its start already."""
    tail = os.pread(descriptor, len(line), max(0, size - len(line))).rpartition(b"\n")[2]
    return line[len(tail) :] if line.startswith(tail) else b"\n" + line


def _holds_messages(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        return False
    # A power cut may leave zeros in place of what was written last.
    head = os.pread(descriptor, _HEAD_BYTES, 0).lstrip(b"\0\n")
    return bool(re.match(rb'\{"v":\d+,"type":"', head)) or (_OPENING.startswith(head) and status.st_size < _HEAD_BYTES)


def _is_free_or_own(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        return _holds_messages(descriptor)
    finally:
        os.close(descriptor)
