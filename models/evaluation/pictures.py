"""Finds the pictures of an evaluation in their folder, and reads them."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SourceError, printable
from sightd.core.records import Bytes, Size
from sightd.imaging.pictures import list_pictures, read_picture
from sightd.models.evaluation.method import MAX_PICTURES

_MAX_NAMED = 20


@dataclass(frozen=True)
class Picture:
    name: str
    """Its path from the folder, the same on every machine."""
    path: Path
    listed_size: Size | None = None
    """The size on which its boxes were drawn."""

    def read(self) -> Bytes:
        rgb = read_picture(self.path)
        height, width, _ = rgb.shape
        if self.listed_size is None or self.listed_size == (width, height):
            return rgb
        sizes = "{}x{} when upright, but is listed as {}x{}".format(width, height, *self.listed_size)
        if self.listed_size == (height, width):
            # Tools that list the stored size differ in which way up they draw, so neither can be assumed.
            raise SourceError(
                f"{self.path} is {sizes}; if its boxes were drawn on the stored pixels, remove its EXIF orientation, "
                'and if they were drawn upright, swap its "width" and "height"'
            )
        raise SourceError(f"{self.path} is {sizes}; was it resized after its boxes were drawn?")


def picture_at(path: Path, folder: Path, listed_size: Size | None = None) -> Picture:
    # Records store names with composed accents, so that one made on macOS holds on Linux.
    return Picture(unicodedata.normalize("NFC", path.relative_to(folder).as_posix()), path, listed_size)


def pictures_in(folder: Path) -> list[Picture]:
    paths = list_pictures(folder)
    check_count(len(paths), folder)
    return [picture_at(path, folder) for path in paths]


def locate(written: str, folder: Path) -> Path | None:
    """Finds the longest ending of a listed path under `folder`. Exports keep the folders of their own machine."""
    parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        if os.path.isfile(path := folder.joinpath(*parts[start:])):
            return path
    return None


def check_count(count: int, place: Path) -> None:
    if count > MAX_PICTURES:
        raise SourceError(f"{place} has {count:,} pictures, more than the limit of {MAX_PICTURES:,}")


def indented_lines(problems: Iterable[str]) -> str:
    lines = [f"\n  {printable(problem)}" for problem in problems]
    more = f"\n  and {len(lines) - _MAX_NAMED:,} more" if len(lines) > _MAX_NAMED else ""
    return "".join(lines[:_MAX_NAMED]) + more
