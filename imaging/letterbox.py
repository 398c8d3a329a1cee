"""Places a picture in the network's input, and maps boxes back to the picture."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sightd.core.records import Floats, Rectangle, Size

Resize = Literal["stretch", "letterbox", "letterbox-topleft", "crop"]


@dataclass(frozen=True)
class Placement:
    """The picture's rectangle in the input. Both mappings use these whole pixels, so they cannot round differently."""

    picture: Size
    canvas: Size
    left: int
    top: int
    width: int
    height: int

    def to_picture(self, boxes: Floats) -> Floats:
        """Maps rows of x0, y0, x1, y1 from the canvas to the picture, and clips them to it."""
        origin = np.array([self.left, self.top] * 2, np.float32)
        extent = np.array([self.width, self.height] * 2, np.float32)
        inside = np.clip(boxes - origin, 0, extent)
        return np.asarray(inside / extent * np.array(self.picture * 2, np.float32), np.float32)


def place(picture: Size, canvas: Size, resize: Resize) -> Placement:
    # A classifier's result is for the whole picture, though it is shown only the centre.
    if resize in ("stretch", "crop"):
        return Placement(picture, canvas, 0, 0, *canvas)
    scale = min(canvas[0] / picture[0], canvas[1] / picture[1])
    width, height = (max(1, round(side * scale)) for side in picture)
    if resize == "letterbox-topleft":
        return Placement(picture, canvas, 0, 0, width, height)
    return Placement(picture, canvas, (canvas[0] - width) // 2, (canvas[1] - height) // 2, width, height)


def centre_of(picture: Size, canvas: Size) -> Rectangle:
    """Returns the largest part in the middle of the picture that has the canvas's shape."""
    scale = min(picture[0] / canvas[0], picture[1] / canvas[1])
    width, height = (max(1, round(side * scale)) for side in canvas)
    left, top = (picture[0] - width) // 2, (picture[1] - height) // 2
    return left, top, left + width, top + height


def fit_size(picture: Size, long_side: int, step: Size) -> Size:
    """Returns the smallest multiple of `step` that holds the picture when it is scaled to `long_side`."""
    longest = max(picture)
    width, height = (-(-side * long_side // (longest * unit)) * unit for side, unit in zip(picture, step, strict=True))
    return width, height
