"""A folder of pictures and clips within its limits. It may hold the user's own files too, which are never touched."""

import contextlib
import logging
import math
import os
import shutil
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.core.files import link_atomically, write_atomically
from sightd.core.state import FILE_MODE
from sightd.core.throttle import Throttle
from sightd.plugins.outputs.common.flushing import FlushPolicy
from sightd.plugins.outputs.common.media.filenames import is_kept
from sightd.plugins.outputs.common.media.folder import migrate, own_files, read_clock, write_clock
from sightd.plugins.outputs.common.retention import MEGABYTE, Retention, first_clock

log = logging.getLogger(__name__)

MAX_FILES = 100_000
MIN_FREE_BYTES, MIN_FREE_SHARE = 200 * MEGABYTE, 0.05
"""The floor of free space is the smaller of these."""
_MIN_CEILING = 10 * MEGABYTE
# A pass goes this far below a limit, so that passes and their log lines are rare.
_LOW_WATER = 0.95
_SCAN_SECONDS = 3600.0


@dataclass(slots=True)
class _File:
    time: float
    size: int
    names: int = 0


class _CameraFiles:
    """In the order of writing, which a wrong clock does not upset. A file with several names counts once."""

    def __init__(self) -> None:
        self.by_path: dict[str, _File] = {}
        self.size = 0

    def add(self, path: str, file: _File) -> None:
        self.forget(path)
        self.by_path[path] = file
        self.size += 0 if file.names else file.size
        file.names += 1

    def forget(self, path: str) -> None:
        if file := self.by_path.pop(path, None):
            file.names -= 1
            self.size -= 0 if file.names else file.size


class MediaStore:
    """It belongs to one thread. Files that are marked to keep are outside its limits.

    It minds only the files with its `suffix`, so that in a folder with both kinds no clip evicts a hundred pictures.
    """

    def __init__(self, folder: Path, days: float, megabytes: float, suffix: str = ".jpg") -> None:
        self._suffix = suffix
        self._folder, self._days, self._limit = folder, days, megabytes * MEGABYTE
        self._cameras: defaultdict[str, _CameraFiles] = defaultdict(_CameraFiles)
        self._retention: Retention | None = None
        self._ceiling, self._next_scan = math.inf, 0.0
        self._flushing, self._throttle = FlushPolicy(), Throttle()

    def save(self, path: Path, data: bytes) -> None:
        self._load()
        with write_atomically(path, FILE_MODE, flush=self._flushing.should_flush()) as file:
            file.write(data)
        self.add(path)

    def add(self, path: Path) -> None:
        """Takes in a file that has been written or has grown, and makes room for it."""
        if lag := self._load().clock_lag():
            with contextlib.suppress(OSError):
                os.utime(path, (time.time() + lag,) * 2)
        self._camera_of(path).add(str(path), _measure(path.stat()))
        self._shrink()

    def share(self, source: Path, path: Path) -> None:
        """Gives a saved file one more name, unless it has been deleted."""
        camera = self._camera_of(source)
        file = camera.by_path.get(str(source))
        if file is None or file is camera.by_path.get(str(path)):
            return
        try:
            link_atomically(source, path)
        except OSError:
            # FAT has no links.
            self.save(path, source.read_bytes())
        else:
            camera.add(str(path), file)

    def prune(self) -> None:
        retention = self._load()
        if time.monotonic() >= self._next_scan:
            self._scan()
        if (cutoff := retention.due_cutoff()) is not None:
            deleted = Counter[str]()
            for name, camera in self._cameras.items():
                for path in [path for path, file in camera.by_path.items() if file.time < cutoff]:
                    deleted[name] += self._delete(camera, path)
            self._report(deleted, f"older than {self._days:g} days")
        self._shrink()
        if retention.is_save_due():
            self.save_clock()

    def save_clock(self) -> None:
        """A failure is let pass: an older clock only puts off deleting."""
        if self._retention:
            with contextlib.suppress(SightdError, OSError):
                write_clock(self._folder, self._retention.clock())

    def _load(self) -> Retention:
        if self._retention is None:
            migrate(self._folder)
            self._scan()
            times = (file.time for camera in self._cameras.values() for file in camera.by_path.values())
            clock = read_clock(self._folder) or first_clock(max(times, default=None))
            self._retention = Retention(str(self._folder), self._days, clock)
        return self._retention

    def _camera_of(self, path: Path) -> _CameraFiles:
        return self._cameras[path.parent.parent.name]

    def _size(self) -> int:
        return sum(camera.size for camera in self._cameras.values())

    def _count(self) -> int:
        return sum(len(camera.by_path) for camera in self._cameras.values())

    def _shrink(self) -> None:
        """The camera that holds the most gives way, so a busy one never evicts a quiet one's files."""
        # Below the floor the store stops growing. It does not empty itself for whatever else is filling the disk.
        self._ceiling = min(self._ceiling, max(self._size(), _MIN_CEILING)) if self._is_disk_low() else math.inf
        limit, deleted = min(self._limit, self._ceiling), Counter[str]()
        if self._size() <= limit and self._count() <= MAX_FILES:
            return
        while (is_too_large := self._size() > _LOW_WATER * limit) or self._count() > _LOW_WATER * MAX_FILES:
            held = {name: files.size if is_too_large else len(files.by_path) for name, files in self._cameras.items()}
            camera = self._cameras[name := max(held, key=held.__getitem__)]
            deleted[name] += self._delete(camera, next(iter(camera.by_path)))
        self._report(deleted, "as the disk is nearly full" if limit < self._limit else "to stay within its limit")

    def _is_disk_low(self) -> bool:
        try:
            disk = shutil.disk_usage(self._folder)
        except OSError:
            return False
        return disk.free < min(MIN_FREE_BYTES, MIN_FREE_SHARE * disk.total)

    def _scan(self) -> None:
        """Lists the folder again, since the user may have deleted, restored or marked files."""
        inodes: dict[int, _File] = {}
        found = {
            path: inodes.setdefault(status.st_ino, _measure(status)) if status.st_nlink > 1 else _measure(status)
            for path, status in own_files(self._folder)
            if path.endswith(self._suffix)
        }
        known = [path for camera in self._cameras.values() for path in camera.by_path if path in found]
        self._cameras.clear()
        for path in dict.fromkeys([*known, *sorted(found, key=lambda path: found[path].time)]):
            self._cameras[path.split(os.sep)[-3]].add(path, found[path])
        self._next_scan = time.monotonic() + _SCAN_SECONDS

    def _delete(self, camera: _CameraFiles, path: str) -> bool:
        """A file that cannot be deleted is left until the next scan, and must not keep new ones out."""
        camera.forget(path)
        if is_kept(path):
            return False
        try:
            Path(path).unlink(missing_ok=True)
        except OSError as cause:
            if self._throttle.allow():
                log.warning("cannot delete the old file %s: %s", path, cause.strerror)
            return False
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(path))
        return True

    def _report(self, deleted: Counter[str], why: str) -> None:
        if deleted := +deleted:
            cameras = ", ".join(f"{count:,} of {name}" for name, count in deleted.items())
            log.info("deleted %s file(s) from %s, %s: %s", f"{deleted.total():,}", self._folder, why, cameras)


def _measure(status: os.stat_result) -> _File:
    """The size includes the whole of the last block, which on FAT may be large."""
    return _File(status.st_mtime, max(status.st_size, status.st_blocks * 512))
