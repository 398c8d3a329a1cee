"""Saves each event's best picture as a JPEG file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar
from weakref import WeakSet

from annotated_types import Ge, Le

from sightd.core.errors import SightdError
from sightd.core.messages import Message
from sightd.core.records import Box
from sightd.core.state import daemon_state
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import DeliveryError, QueuePolicy
from sightd.plugins.outputs.common.media.filenames import picture_path
from sightd.plugins.outputs.common.media.folder import read_clock
from sightd.plugins.outputs.common.media.store import MediaStore
from sightd.plugins.outputs.common.paths import SNAPSHOTS, claim_folder
from sightd.plugins.outputs.common.retention import MEGABYTE, Days, Megabytes
from sightd.plugins.outputs.snapshots.sharing import NamedPicture, PictureSharing

POLICY = QueuePolicy(capacity=16 * MEGABYTE, drop_oldest=True, max_pause=2, idle=60)
_MAX_BOXES = 1000


@dataclass(frozen=True)
class SnapshotsOptions:
    path: Path | None = None
    max_days: Days = 14
    max_megabytes: Megabytes = 500
    longest_side: Annotated[int, Ge(64), Le(4096)] = 1280
    draw_box: bool = True
    from_record_source: bool = False

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_state() / SNAPSHOTS

    def written_folders(self) -> list[Path]:
        return [self.path] if self.path else []


class SnapshotsOutput:
    Options: ClassVar[type] = SnapshotsOptions
    wants_context = True
    context: OutputContext
    # The kernel writes a picture out after about 30 seconds. Most visits are over by then, and cost one write.
    picture_interval = 60.0

    def __init__(self, options: SnapshotsOptions) -> None:
        self._folder, self.picture_side, self._draw_box = options.writes_to, options.longest_side, options.draw_box
        self._store = MediaStore(self._folder, options.max_days, options.max_megabytes)
        self._saved, self._wants_stills = WeakSet[Picture](), options.from_record_source
        self._boxes: dict[str, Box | None] = {}

    def __str__(self) -> str:
        return str(self._folder)

    def open(self) -> None:
        claim_folder(self._folder, "snapshots")
        # This refuses a later version's folder.
        read_clock(self._folder)

    async def start(self, hello: Callable[[], Message]) -> None:
        self._sharing: PictureSharing = self.context.state.setdefault("sharing", PictureSharing())
        self.context.queue.start(partial(self.context.run_blocking, self._write), POLICY)

    def publish(self, message: Message) -> None:
        self._sharing.follow(message)

    def publish_picture(self, event: Message, picture: Picture) -> None:
        if self._wants_stills:
            self._boxes[event["id"]] = picture.box
            if len(self._boxes) > _MAX_BOXES:
                del self._boxes[next(iter(self._boxes))]
        if shared := self._sharing.assign(event, picture):
            self.context.queue.put(shared, key=shared.names[0], size=len(shared.picture.jpeg))

    def still_side(self) -> int | None:
        return self.picture_side if self._wants_stills else None

    def publish_still(self, event: Message, picture: Picture) -> None:
        """Takes the event's best moment from its clip, which comes after the event's end."""
        if self._wants_stills:
            name = picture_path(Path(), event)
            # The two streams are not quite in step, so the box is good enough to crop by, but not to draw.
            still = NamedPicture(replace(picture, box=self._boxes.pop(event["id"], None)), (name,), is_box_exact=False)
            self.context.queue.put(still, key=(name, "still"), size=len(picture.jpeg))

    async def close(self) -> None:
        await self.context.run_blocking(self._store.save_clock)

    def _write(self, pictures: list[NamedPicture]) -> None:
        self._store.prune()
        for picture, names, is_box_exact in pictures:
            first, *others = (self._folder / name for name in names)
            claim_folder(self._folder, "snapshots")
            if picture not in self._saved or not first.exists():
                self._claim_folder_of(first)
                self._store.save(
                    first, picture.render_file(self.picture_side, draw_box=self._draw_box and is_box_exact)
                )
                self._saved.add(picture)
            for path in others:
                self._claim_folder_of(path)
                self._store.share(first, path)

    def _claim_folder_of(self, path: Path) -> None:
        try:
            claim_folder(path.parent, "snapshots")
        except SightdError as error:
            # Only this camera's folder is wrong, and trying again would hold up the others' pictures.
            raise DeliveryError(str(error), permanent=True) from None
