"""The queue between the event loop and an album. Pictures become JPEGs at once, and those wait for the disk."""

import threading
from collections.abc import Iterator
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.common.background import Losses
from sightd.plugins.outputs.snapshots.store import SnapshotStore

MAX_FRAME_BYTES = 64_000_000
MAX_JPEG_BYTES = 16_000_000


class SnapshotWriter:
    """`add` is for the event loop, and the rest for one thread."""

    def __init__(self, album: SnapshotStore, side: int, *, draws_box: bool) -> None:
        self._album, self._side, self._draws_box = album, side, draws_box
        self._lock = threading.Lock()
        self._shots: dict[Path, Picture] = {}
        self._jpegs: dict[Path, bytes] = {}
        self.losses = Losses("snapshots", "picture(s)")

    def add(self, path: Path, shot: Picture) -> None:
        with self._lock:
            if sum(len(other.jpeg) for other in self._shots.values()) < MAX_FRAME_BYTES:
                self._shots[path] = shot
            else:
                self.losses.add()

    def work(self) -> None:
        """Goes on developing when the disk fails, since a JPEG is far smaller than its frame."""
        failures: dict[Path, Exception] = {}
        # First, so that the pictures from before are known to be the older ones.
        self._album.tidy()
        for path, jpeg in self._develop():
            self._keep(path, jpeg)
            self._save_all(failures)
        self._save_all(failures)
        if failures:
            raise next(iter(failures.values()))

    def finish(self) -> None:
        self.losses.sum_up(len(self._jpegs.keys() | self._shots.keys()))

    def _develop(self) -> Iterator[tuple[Path, bytes]]:
        while taken := self._take():
            yield taken[0], taken[1].render(self._side, draw_box=self._draws_box)

    def _take(self) -> tuple[Path, Picture] | None:
        with self._lock:
            path = next(iter(self._shots), None)
            return (path, self._shots.pop(path)) if path else None

    def _keep(self, path: Path, jpeg: bytes) -> None:
        self._jpegs[path] = jpeg
        while len(self._jpegs) > 1 and sum(map(len, self._jpegs.values())) > MAX_JPEG_BYTES:
            del self._jpegs[next(iter(self._jpegs))]
            self.losses.add()

    def _save_all(self, failures: dict[Path, Exception]) -> None:
        """Each folder may fail once, so that one camera's does not hold up the others."""
        for path, jpeg in list(self._jpegs.items()):
            if path.parent not in failures:
                try:
                    self._album.save(path, jpeg)
                    del self._jpegs[path]
                except (SightdError, OSError) as cause:
                    failures[path.parent] = cause
