"""Frames as JPEG pictures, which a camera's process encodes and the outputs publish."""

from __future__ import annotations

import io
import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sightd.core.records import Box, Frame, Size

if TYPE_CHECKING:
    from PIL.Image import Image

    from sightd.imaging.scaler import Scaler

_QUALITY = 80
_BOX_COLOUR = (90, 255, 90)
_BOX_COMMENT = re.compile(rb"sightd 1 box" + rb" ([01]\.[0-9]+)" * 4)
_CROP_MARGIN, _MIN_CROP_PIXELS = 1.25, 64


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

    def render_file(self, side: int, *, draw_box: bool = True) -> bytes:
        """Like `render`, with the box in a comment. An event's own box is where its object was last seen instead."""
        jpeg = self.render(side, draw_box=draw_box)
        if self.box is None:
            return jpeg
        comment = b"sightd 1 box %.4f %.4f %.4f %.4f" % self.box
        # JFIF's segment has to stay the first.
        at = 4 + int.from_bytes(jpeg[4:6])
        return b"".join((jpeg[:at], b"\xff\xfe", (2 + len(comment)).to_bytes(2), comment, jpeg[at:]))


def crop_to_object(jpeg: bytes, side: int) -> bytes:
    """A square round the box that `render_file` has noted, or else the whole picture. Raises `OSError` for damage."""
    from PIL import Image

    with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as stored:
        width, height = stored.size
        area: Box = (0, 0, width, height)
        if noted := _BOX_COMMENT.fullmatch(stored.info.get("comment", b"")):
            x0, y0, x1, y1 = (float(edge) * size for edge, size in zip(noted.groups(), stored.size * 2, strict=True))
            length = max(_CROP_MARGIN * max(x1 - x0, y1 - y0), _MIN_CROP_PIXELS)
            (left, right), (top, bottom) = _centred(x0, x1, length, width), _centred(y0, y1, length, height)
            area = left, top, right, bottom
        size = _fitted((round(area[2] - area[0]), round(area[3] - area[1])), side)
        scale = size[0] / (area[2] - area[0])
        # Decoding at a half or a quarter of the size is several times faster.
        stored.draft("RGB", (max(1, round(width * scale)), max(1, round(height * scale))))
        x0, y0, x1, y1 = (
            edge * now / was for edge, now, was in zip(area, stored.size * 2, (width, height) * 2, strict=True)
        )
        return _encode(stored.resize(size, Image.Resampling.BICUBIC, (x0, y0, x1, y1)))


def _centred(low: float, high: float, length: float, limit: int) -> tuple[int, int]:
    """A span about the same middle, moved or shortened to fit between 0 and `limit`."""
    length = min(round(length), limit)
    start = min(max(0, round((low + high - length) / 2)), limit - length)
    return start, start + length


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
