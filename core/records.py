"""The values that pass between sources, detectors and outputs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Size = tuple[int, int]
"""Width, then height."""
Shape = tuple[int, ...]
"""In NumPy's order: channels, height, width."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in the upright picture's pixels."""
Rectangle = tuple[int, int, int, int]
"""A box of whole pixels."""
Matrix = Literal["bt601", "bt709", "bt2020"]

SPARE_BYTES = 64
"""The scaler reads a plane in place if its buffer goes on for this long after it: one load of the widest vector."""


class PlaneLayout(NamedTuple):
    bytes_per_group: int
    pixels_across: int = 1
    pixels_down: int = 1


# These are FFmpeg's names, which give the bytes in memory order.
PIXEL_FORMATS: dict[str, tuple[PlaneLayout, ...]] = {
    "gray": (PlaneLayout(1),),
    "rgb24": (PlaneLayout(3),),
    "bgr24": (PlaneLayout(3),),
    "rgb0": (PlaneLayout(4),),
    "bgr0": (PlaneLayout(4),),
    "yuyv422": (PlaneLayout(4, 2),),
    "uyvy422": (PlaneLayout(4, 2),),
    "nv12": (PlaneLayout(1), PlaneLayout(2, 2, 2)),
    "yuv420p": (PlaneLayout(1), PlaneLayout(1, 2, 2), PlaneLayout(1, 2, 2)),
    "yuv422p": (PlaneLayout(1), PlaneLayout(1, 2), PlaneLayout(1, 2)),
    "yuv444p": (PlaneLayout(1), PlaneLayout(1), PlaneLayout(1)),
}


@dataclass(frozen=True)
class FrameFormat:
    """How a frame's bytes are to be read. Width and height are as stored, before any rotation."""

    pixels: str
    width: int
    height: int
    matrix: Matrix = "bt601"
    full_range: bool = True
    quarter_turns: int = 0
    """The anticlockwise quarter turns that set the picture upright."""
    mirrored: bool = False
    """Whether left and right are swapped before the turns."""
    pixel_aspect: float = 1.0
    """A stored pixel's width over its height. `imaging.preparation` makes pixels square before anything reads them."""

    @property
    def upright_size(self) -> Size:
        return (self.height, self.width) if self.quarter_turns % 2 else (self.width, self.height)

    @property
    def plane_shapes(self) -> list[tuple[int, int]]:
        """The rows and the bytes per row of each plane, without padding."""
        return [
            (-(-self.height // down), -(-self.width // across) * group_bytes)
            for group_bytes, across, down in PIXEL_FORMATS[self.pixels]
        ]


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture in its source's own format. The planes may be views with any row stride."""

    format: FrameFormat
    planes: tuple[Bytes, ...]


@dataclass(frozen=True, eq=False)
class TimedFrame:
    frame: Frame
    number: int
    """Counts the source's frames, including those that are not analysed."""
    time: float
    """Seconds on a clock that never steps back."""
    wall_time: float


@dataclass(frozen=True)
class Detection:
    label: str
    class_id: int
    score: float
    box: Box
    """Left, top, right and bottom, in the picture's pixels."""


@dataclass(frozen=True)
class DetectionResult:
    detections: list[Detection]
    invalid_boxes: int = 0
    """How many boxes were dropped because their numbers were not finite, or their area was zero."""
    left_out: tuple[Detection, ...] = ()
    """Boxes that were not asked for, while someone wants to know why they are missing."""


@dataclass(frozen=True)
class Look:
    """How a place looked when an object was announced there."""

    box: Box
    """In fractions of the frame."""
    patch: bytes
    """A small grey picture of the box."""
    colours: bytes
    """Its colour histograms."""


@dataclass(frozen=True)
class Track:
    """One object over time, as of this frame. Times are on the scene's clock."""

    id: int
    label: str
    class_id: int
    score: float
    """The latest that reached the threshold."""
    box: Box
    """Where it was last seen."""
    first_seen: float
    last_seen: float
    """The scene's own time, unless the object is hidden or missed just now."""
    confirmed: bool
    look: Look | None = None
    """What a user's mark of its events remembers."""
