"""A folder of pictures in the order of their names, or one picture."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from sightd.core.errors import SourceError
from sightd.core.records import Frame
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.pictures import list_pictures, read_picture
from sightd.plugins.protocols import Notice, Offer, Pace
from sightd.plugins.sources.playback import PlaybackOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FolderOptions(PlaybackOptions):
    watch: bool = False

    def __post_init__(self) -> None:
        if self.watch and self.loop:
            raise ValueError('watch: it analyses each picture once, and "loop" repeats them; keep one')


class FolderSource:
    Options: ClassVar[type] = FolderOptions
    pace: ClassVar[Pace] = "stills"

    def __init__(self, address: str, options: FolderOptions) -> None:
        self._path = Path(address)
        self._options = options
        if not options.watch:
            self._list()
        elif self._path.is_file():
            raise SourceError(f'"watch" needs a folder; give {self._path.parent}')

    def frames(self) -> Generator[Frame | Offer | Notice, None, None]:
        if self._options.watch:
            from sightd.plugins.sources.uploads import watch_folder

            return watch_folder(self._path)
        return self.pictures()

    def pictures(self) -> Generator[Frame, None, None]:
        reported: set[Path] = set()
        while True:
            readable = 0
            for path in self._list():
                try:
                    rgb = read_picture(path)
                except SourceError as error:
                    if path not in reported:
                        log.warning("skipping a picture: %s", error)
                    reported.add(path)
                    continue
                readable += 1
                yield frame_from_rgb(rgb)
            if not readable:
                raise SourceError(f"no picture in {self._path} can be read")
            if not self._options.loop:
                return

    def _list(self) -> list[Path]:
        return list_pictures(self._path) if self._path.is_dir() else [self._path]
