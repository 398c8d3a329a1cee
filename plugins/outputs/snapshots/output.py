"""Saves each event's best picture as a JPEG file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar

from annotated_types import Ge, Le

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.state import daemon_state
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import DeliveryError, QueuePolicy
from sightd.plugins.outputs.common.paths import SNAPSHOTS, claim_folder
from sightd.plugins.outputs.common.retention import MEGABYTE, Days, Megabytes
from sightd.plugins.outputs.snapshots.filenames import picture_path
from sightd.plugins.outputs.snapshots.store import SnapshotStore

POLICY = QueuePolicy(capacity=16 * MEGABYTE, drop_oldest=True, max_pause=2, idle=60)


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

    def written_folders(self) -> list[Path]:
        return [self.path] if self.path else []


class SnapshotsOutput:
    Options: ClassVar[type] = SnapshotsOptions
    wants_context = True
    context: OutputContext
    picture_interval = 10.0

    def __init__(self, options: SnapshotsOptions) -> None:
        self._folder, self.picture_side, self._draw_box = options.writes_to, options.longest_side, options.draw_box
        self._store = SnapshotStore(self._folder, options.max_days, options.max_megabytes)

    def __str__(self) -> str:
        return str(self._folder)

    def open(self) -> None:
        claim_folder(self._folder, "snapshots")

    async def start(self, hello: Callable[[], Message]) -> None:
        self.context.queue.start(partial(self.context.run_blocking, self._write), POLICY)

    def publish(self, message: Message) -> None:
        pass

    def publish_picture(self, event: Message, picture: Picture) -> None:
        # The name is relative, since a reload may change the folder while the picture waits.
        name = picture_path(Path(), event)
        self.context.queue.put((name, picture), key=name, size=len(picture.jpeg))

    async def close(self) -> None:
        pass

    def _write(self, pictures: list[tuple[Path, Picture]]) -> None:
        self._store.prune()
        for name, picture in pictures:
            claim_folder(self._folder, "snapshots")
            try:
                claim_folder(self._folder / name.parent, "snapshots")
            except SightdError as error:
                # Only this camera's folder is wrong, and trying again would hold up the others' pictures.
                raise DeliveryError(str(error), permanent=True) from None
            self._store.save(self._folder / name, picture.render(self.picture_side, draw_box=self._draw_box))
