"""A folder of pictures within its limits. It may hold the user's own files too, which are never touched."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sightd.core.files import remove_abandoned_writes, write_atomically
from sightd.core.throttle import Throttle
from sightd.plugins.outputs.common.retention import MEGABYTE, Expiry
from sightd.plugins.outputs.snapshots.filenames import DAY_FOLDER, is_own_picture

log = logging.getLogger(__name__)

MAX_PICTURES = 100_000
_SCAN_SECONDS = 3600.0


class _File(NamedTuple):
    time: float
    size: int


class SnapshotStore:
    def __init__(self, folder: Path, days: float, megabytes: float) -> None:
        self._folder, self._limit = folder, megabytes * MEGABYTE
        self._expiry = Expiry("snapshots", days)
        # In the order of writing, so that with a clock at 1970 the newest are not the first to go.
        self._files: dict[str, _File] = {}
        self._size, self._next_scan, self._throttle = 0, 0.0, Throttle()

    def save(self, path: Path, jpeg: bytes) -> None:
        with write_atomically(path) as file:
            file.write(jpeg)
        self._forget(str(path))
        self._files[str(path)] = saved = _measure(path.stat())
        self._size += saved.size
        self._shrink()

    def prune(self) -> None:
        """Call it before the first `save`, so that the pictures that were there are known to be the older ones."""
        if time.monotonic() >= self._next_scan:
            self._scan()
            self._next_scan = time.monotonic() + _SCAN_SECONDS
        if (cutoff := self._expiry.cutoff(self._newest_before)) is not None:
            for path in [path for path, file in self._files.items() if file.time < cutoff]:
                self._delete(path)
        self._shrink()

    def _newest_before(self, moment: float) -> float | None:
        return max((file.time for file in self._files.values() if file.time < moment), default=None)

    def _shrink(self) -> None:
        while self._size > self._limit or len(self._files) > MAX_PICTURES:
            self._delete(next(iter(self._files)))

    def _scan(self) -> None:
        """Lists the folder again, since the user may have deleted or restored pictures."""
        found = dict(self._own_files())
        known = {path: found.pop(path) for path in self._files if path in found}
        self._files = known | dict(sorted(found.items(), key=lambda item: item[1].time))
        self._size = sum(file.size for file in self._files.values())

    def _own_files(self) -> Iterator[tuple[str, _File]]:
        for camera in _listing(self._folder):
            for day in _listing(camera.path):
                if DAY_FOLDER.fullmatch(day.name):
                    remove_abandoned_writes(Path(day.path))
                    for entry in _listing(day.path):
                        if is_own_picture(camera.name, day.name, entry.name) and entry.is_file(follow_symlinks=False):
                            with contextlib.suppress(OSError):
                                yield entry.path, _measure(entry.stat())

    def _delete(self, path: str) -> None:
        """A file that cannot be deleted is left until the next scan, and must not keep new pictures out."""
        self._forget(path)
        try:
            Path(path).unlink(missing_ok=True)
        except OSError as cause:
            if self._throttle.allow():
                log.warning("cannot delete the old picture %s: %s", path, cause.strerror)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(path))

    def _forget(self, path: str) -> None:
        if file := self._files.pop(path, None):
            self._size -= file.size


def _measure(status: os.stat_result) -> _File:
    """The size includes the whole of the last block, which on FAT may be large."""
    return _File(status.st_mtime, max(status.st_size, status.st_blocks * 512))


def _listing(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
