"""Frames as JPEG pictures, which a camera's process encodes and the outputs publish."""

from __future__ import annotations

import io
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sightd.core.records import Box, Frame, Size

if TYPE_CHECKING:
    from PIL.Image import Image

    from sightd.imaging.scaler import Scaler

_QUALITY = 80
_BOX_COLOUR = (90, 255, 90)


@dataclass(frozen=True, eq=False)
class Picture:
    jpeg: bytes
    """The upright frame, with nothing drawn on it."""
    size: Size
    box: Box | None = None
    """For an event's picture: where its object is, in fractions of the picture."""
    cpu_seconds: float = 0.0
    """What encoding it cost."""

    def render(self, side: int, *, draw_box: bool = True) -> bytes:
        """A JPEG whose longest side is at most `side`. It takes milliseconds, so keep it off the event loop."""
        from PIL import Image

        box, size = self.box if draw_box else None, _fitted(self.size, side)
        if box is None and size == self.size:
            return self.jpeg
        with Image.open(io.BytesIO(self.jpeg), formats=["JPEG"]) as stored:
            stored.draft("RGB", size)
            image = stored.resize(size, Image.Resampling.BILINEAR)
        if box:
            _draw_box(image, box)
        return _encode(image)


def encode_picture(frame: Frame, side: int, scaler: Scaler) -> Picture:
    """Its longest side is at most `side`. A smaller frame is not enlarged."""
    from PIL import Image

    started, size = time.thread_time(), _fitted(frame.format.upright_size, side)
    jpeg = _encode(Image.fromarray(scaler.scale(frame, size)))
    return Picture(jpeg, size, cpu_seconds=time.thread_time() - started)


def _fitted(size: Size, side: int) -> Size:
    scale = min(1.0, side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _draw_box(image: Image, box: Box) -> None:
    """The line lies outside the box, and so hides nothing of the object."""
    from PIL import ImageDraw

    line, sides = max(2, min(image.size) // 300), image.size * 2
    edges = (edge * side + out for edge, side, out in zip(box, sides, (-line, -line, line, line), strict=True))
    inside = [min(max(0, round(edge)), side - 1) for edge, side in zip(edges, sides, strict=True)]
    ImageDraw.Draw(image).rectangle(inside, outline=_BOX_COLOUR, width=line)


def _encode(image: Image) -> bytes:
    data = io.BytesIO()
    image.save(data, "JPEG", quality=_QUALITY)
    return data.getvalue()
