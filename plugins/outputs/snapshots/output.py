"""Saves each event's best picture as a JPEG file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from annotated_types import Ge, Le

from sightd.core.messages import Message
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.common.background import Background
from sightd.plugins.outputs.common.paths import SNAPSHOTS, claim_folder, daemon_state
from sightd.plugins.outputs.common.retention import Days, Megabytes
from sightd.plugins.outputs.snapshots.filenames import picture_path
from sightd.plugins.outputs.snapshots.store import SnapshotStore
from sightd.plugins.outputs.snapshots.writer import SnapshotWriter

REWRITE_SECONDS = 10.0


@dataclass(frozen=True)
class SnapshotsOptions:
    path: Path | None = None
    max_days: Days = 14
    max_megabytes: Megabytes = 500
    longest_side: Annotated[int, Ge(64), Le(4096)] = 1280
    draw_box: bool = True

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_state() / SNAPSHOTS


class SnapshotsOutput:
    Options: ClassVar[type] = SnapshotsOptions

    def __init__(self, options: SnapshotsOptions) -> None:
        self.path = options.writes_to
        album = SnapshotStore(self.path, options.max_days, options.max_megabytes)
        self.picture_side, self.picture_interval = options.longest_side, REWRITE_SECONDS
        self._darkroom = SnapshotWriter(album, options.longest_side, draws_box=options.draw_box)
        self._background = Background("snapshots", self._darkroom.work, self._darkroom.finish)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def lost(self) -> int:
        return self._darkroom.losses.count

    def open(self) -> None:
        claim_folder(self.path, "snapshots")

    async def start(self, hello: Callable[[], Message]) -> None:
        self._background.start()

    def publish(self, message: Message) -> None:
        pass

    def publish_picture(self, event: Message, picture: Picture) -> None:
        self._darkroom.add(picture_path(self.path, event), picture)
        self._background.wake()

    async def close(self) -> None:
        await self._background.stop()
