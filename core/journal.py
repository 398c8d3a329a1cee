"""A file of changes to tables, which only grows until it is written anew.

After the line `sightd state VERSION`, each line is a CRC-32 and a JSON list of changes that hold together or not at
all. A change is `[table, key, value]`, or `[table, key]` for a removal. SQLite would write whole pages for each
change, which is about twenty times as much for an SD card to bear.
"""

import fcntl
import json
import logging
import os
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sightd.core.errors import SightdError
from sightd.core.files import remove_abandoned_writes, write_atomically
from sightd.core.state import make_folder

log = logging.getLogger(__name__)

VERSION = 1
SLACK_BYTES = 1 << 20
_SIGNATURE = b"sightd state "
_HEAD = b"%s%d\n" % (_SIGNATURE, VERSION)

Change = Sequence[Any]
Tables = dict[str, dict[str, Any]]


class InUseError(SightdError):
    pass


class Journal:
    """Its methods block, and raise `OSError` or `SightdError`. The folder is its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: int | None = None
        self._size = self._limit = 0

    @property
    def is_full(self) -> bool:
        """Whether `rewrite` must come next, as at first and after a failure, which may have left half a line."""
        return self._size >= self._limit

    def claim(self) -> None:
        """Locks the folder, which works on a read-only disk too."""
        make_folder(self.path.parent.parent)
        self.path.parent.mkdir(0o700, exist_ok=True)
        if self._lock is None:
            self._lock = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUseError(f"another sightd is already running with this configuration ({self.path})") from None

    def read(self) -> Tables:
        tables: Tables = {}
        if not self.path.exists():
            return tables
        damaged = 0
        with self.path.open("rb") as file:
            head = file.readline()
            if head != _HEAD and head.removeprefix(_SIGNATURE).strip().isdigit():
                raise SightdError(f"{self.path} is from a newer sightd; upgrade, or delete it")
            for line in file:
                text = line[9:].rstrip(b"\n")
                if line != _line(text):
                    damaged += 1
                    continue
                for table, key, *value in json.loads(text):
                    if value:
                        tables.setdefault(table, {})[key] = value[0]
                    else:
                        tables.get(table, {}).pop(key, None)
        if damaged:
            log.warning("%s has %d damaged line(s), which are left out", self.path, damaged)
        return tables

    def append(self, changes: list[Change], *, sync: bool) -> None:
        """Without `sync` it outlives the process at once, and a power cut when the kernel has written it out."""
        limit, self._limit = self._limit, 0
        # It is opened each time, and never created, so that a file that has gone is noticed.
        with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags & ~os.O_CREAT)) as file:
            self._size += file.write(_encode(changes))
            if sync:
                file.flush()
                os.fdatasync(file.fileno())
        self._limit = limit

    def rewrite(self, rows: Iterable[Change]) -> None:
        self._limit = 0
        self.claim()
        remove_abandoned_writes(self.path.parent)
        with write_atomically(self.path) as file:
            file.write(_HEAD)
            file.writelines(_encode([row]) for row in rows)
            self._size = file.tell()
        if self._lock is not None:
            # Until the new name is on the disk, a power cut would bring back the old file.
            os.fsync(self._lock)
        self._limit = 2 * self._size + SLACK_BYTES

    def close(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)


def _encode(changes: list[Change]) -> bytes:
    return _line(json.dumps(changes, separators=(",", ":")).encode())


def _line(text: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(text), text)
