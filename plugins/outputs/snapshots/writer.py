"""The queue between the event loop and an album. Shots become JPEGs at once, and those wait for the disk."""

import threading
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from sightd.core.errors import SightdError
from sightd.core.records import Frame
from sightd.imaging.jpeg import draw_box, to_image, to_jpeg
from sightd.plugins.outputs.common.background import Losses
from sightd.plugins.outputs.common.best_pictures import Shot
from sightd.plugins.outputs.snapshots.store import SnapshotStore

MAX_FRAME_BYTES = 64_000_000
MAX_JPEG_BYTES = 16_000_000
_MERIT = b"sightd merit "


class SnapshotWriter:
    """`add` is for the event loop, and the rest for one thread."""

    def __init__(self, album: SnapshotStore, side: int, *, draws_box: bool) -> None:
        self._album, self._side, self._draws_box = album, side, draws_box
        self._lock = threading.Lock()
        self._shots: dict[Path, Shot] = {}
        self._jpegs: dict[Path, bytes] = {}
        self.losses = Losses("snapshots", "picture(s)")

    def add(self, path: Path, shot: Shot) -> None:
        with self._lock:
            others = {it.frame for key, it in self._shots.items() if key != path} - {shot.frame}
            if sum(plane.nbytes for frame in others for plane in frame.planes) < MAX_FRAME_BYTES:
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
        source: Frame | None = None
        while taken := self._take():
            path, shot = taken
            # The output before a reload may have seen this event better.
            if _merit_of(path) >= shot.merit:
                continue
            if shot.frame is not source:
                source, image = shot.frame, to_image(shot.frame, self._side)
            drawn = draw_box(image, shot.box) if self._draws_box else image
            yield path, to_jpeg(drawn, comment=_MERIT + repr(shot.merit).encode())

    def _take(self) -> tuple[Path, Shot] | None:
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


def _merit_of(path: Path) -> float:
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            return float(image.info.get("comment", b"").removeprefix(_MERIT))
    except (OSError, ValueError):
        return -1.0
