"""Holds the clips' folder within its limits, and reports what keeps a camera from recording."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar

from annotated_types import MinLen

from sightd.core.clips import Clip, ClipSettings, Recording
from sightd.core.messages import Message
from sightd.core.state import daemon_state
from sightd.plugins.context import OutputContext
from sightd.plugins.delivery import QueuePolicy
from sightd.plugins.outputs.common.media.folder import read_clock
from sightd.plugins.outputs.common.media.store import MediaStore
from sightd.plugins.outputs.common.paths import CLIPS, claim_folder
from sightd.plugins.outputs.common.retention import MEGABYTE, Days, Megabytes

POLICY = QueuePolicy(batch=100, drop_oldest=True, max_pause=2, idle=60)
# The store deletes whole files, so one clip may take only a part of it.
_MAX_CLIP_SHARE = 0.125


@dataclass(frozen=True)
class ClipsOptions(ClipSettings):
    name_lists: ClassVar = ("cameras",)

    path: Path | None = None
    max_days: Days = 14
    max_megabytes: Megabytes = 4000
    cameras: Annotated[tuple[str, ...], MinLen(1)] | None = None

    @property
    def writes_to(self) -> Path:
        return self.path or daemon_state() / CLIPS

    def written_folders(self) -> list[Path]:
        return [self.path] if self.path else []

    def recording_for(self, camera: str) -> Recording | None:
        if self.cameras and camera not in self.cameras:
            return None
        settings = ClipSettings(**{key.name: getattr(self, key.name) for key in fields(ClipSettings)})
        return Recording(self.writes_to.absolute(), int(_MAX_CLIP_SHARE * self.max_megabytes * MEGABYTE), settings)


class ClipsOutput:
    Options: ClassVar[type] = ClipsOptions
    wants_context = True
    context: OutputContext

    def __init__(self, options: ClipsOptions) -> None:
        self._options, self._folder = options, options.writes_to.absolute()
        self._store = MediaStore(self._folder, options.max_days, options.max_megabytes, ".mp4")

    def __str__(self) -> str:
        return str(self._folder)

    def open(self) -> None:
        claim_folder(self._folder, "clips")
        # This refuses a later version's folder.
        read_clock(self._folder)

    async def start(self, hello: Callable[[], Message]) -> None:
        self.context.queue.start(partial(self.context.run_blocking, self._count), POLICY)

    def publish(self, message: Message) -> None:
        """The cameras' processes follow the events themselves."""

    def publish_clip(self, clip: Clip) -> None:
        self.context.queue.put(clip.path, key=clip.path)

    def publish_clip_problem(self, camera: str, problem: str | None) -> None:
        if problem and self._options.recording_for(camera):
            self.context.faults["camera", camera] = f"{camera}: {problem}"
        else:
            self.context.faults.pop(("camera", camera), None)

    async def close(self) -> None:
        await self.context.run_blocking(self._store.save_clock)

    def _count(self, paths: list[Path]) -> None:
        self._store.prune()
        for path in paths:
            if path.parents[2] == self._folder and path.exists():
                self._store.add(path)
