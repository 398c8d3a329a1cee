"""The pictures of the alerts that wait. Only one that outlasts its first try is written to disk."""

import asyncio
import contextlib
import functools
import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.core.files import remove_abandoned_writes, write_atomically
from sightd.imaging.jpeg import Picture
from sightd.plugins.context import OutputContext

PICTURE_SIDE = 1280
MAX_PICTURES = 8
_LEAST_SHARE, _MARGIN = 0.4, 1.8
_JPEG_END = b"\xff\xd9"


@dataclass
class _Waiting:
    source: Picture | bytes

    @functools.cached_property
    def jpeg(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else close_up(self.source)


class WaitingPictures:
    """Keeps the latest few by their alerts' ids, since a summary shows only one."""

    def __init__(self, context: OutputContext) -> None:
        self._context, self._folder = context, context.folder
        self._pictures: dict[str, _Waiting] = {}
        self._on_disk: set[str] = set()

    def __len__(self) -> int:
        return len(self._pictures)

    def __contains__(self, alert_id: str) -> bool:
        return alert_id in self._pictures

    async def load(self) -> None:
        if self._folder:
            self._pictures = await self._context.run_blocking(_read_all, self._folder)
            self._on_disk = set(self._pictures)

    def put(self, alert_id: str, picture: Picture) -> None:
        self._pictures[alert_id] = _Waiting(picture)
        if len(self._pictures) > MAX_PICTURES:
            del self._pictures[next(iter(self._pictures))]

    async def latest_of(self, alert_ids: list[str]) -> bytes | None:
        found = next(filter(None, map(self._pictures.get, reversed(alert_ids))), None)
        # Not in the output's own thread, which a dead disk may hold.
        return await asyncio.to_thread(lambda: found.jpeg) if found else None

    async def save(self, waiting: Collection[str], unfinished: Collection[str] = ()) -> None:
        """Forgets the pictures of all other alerts."""
        self._pictures = {key: picture for key, picture in self._pictures.items() if key in waiting}
        wanted = {key: picture for key, picture in self._pictures.items() if key not in unfinished}
        if self._folder and wanted.keys() != self._on_disk:
            self._on_disk = set(wanted)
            await self._context.run_blocking(_write_all, self._folder, wanted)


def close_up(picture: Picture) -> bytes:
    """A phone shows a picture small, so a distant visitor gets the part around them. The shape stays."""
    if picture.box is None:
        return picture.render(PICTURE_SIDE)
    x0, y0, x1, y1 = picture.box
    share = max(_LEAST_SHARE, _MARGIN * (x1 - x0), _MARGIN * (y1 - y0))
    if share >= 1:
        return picture.render(PICTURE_SIDE)
    from PIL import Image

    left, top = (min(max((low + high - share) / 2, 0), 1 - share) for low, high in ((x0, x1), (y0, y1)))
    with Image.open(io.BytesIO(picture.render(max(picture.size))), formats=["JPEG"]) as whole:
        width, height = whole.size
        part = whole.crop((left * width, top * height, (left + share) * width, (top + share) * height))
    part.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    part.save(data := io.BytesIO(), "JPEG", quality=85)
    return data.getvalue()


def _read_all(folder: Path) -> dict[str, _Waiting]:
    pictures = {}
    with contextlib.suppress(OSError):
        remove_abandoned_writes(folder)
        for path in sorted(folder.glob("*.jpg"), key=lambda path: path.stat().st_mtime):
            # A power cut may have left a part of it.
            if (jpeg := path.read_bytes()).endswith(_JPEG_END):
                pictures[path.stem] = _Waiting(jpeg)
            else:
                path.unlink()
    return pictures


def _write_all(folder: Path, pictures: Mapping[str, _Waiting]) -> None:
    """A disk that fails only costs the picture at a restart, and the state's own problem reports it."""
    with contextlib.suppress(OSError, SightdError):
        for path in folder.glob("*.jpg"):
            if path.stem not in pictures:
                path.unlink()
        for key, picture in pictures.items():
            if not (path := folder / f"{key}.jpg").exists():
                # With no flush, one that is deleted within half a minute never reaches the card.
                with write_atomically(path, 0o600, flush=False) as file:
                    file.write(picture.jpeg)
