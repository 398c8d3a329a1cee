"""Where a tracked object stands, also while something hides its lower part."""

from sightd.core.geometry import BORDER, anchor_of
from sightd.core.records import Size, Track
from sightd.core.rules import Anchor, Point

JITTER = 0.1
"""Of a box's size: how far a detector's box strays from an object that stands still."""
_MEMORY_SECONDS = 0.5
_CUT_SHORT = 0.8
_MAX_COVER_SECONDS = 10.0


class AnchorEstimator:
    """A box that loses height at its bottom, while its top and its width stay, is taken at its former height."""

    __slots__ = ("_full_height", "_full_width", "_top", "_whole_at", "height", "points", "time", "width")
    points: dict[Anchor, Point]
    width: float
    height: float
    """Like the points and the width, as a fraction of the frame."""

    def __init__(self, track: Track, size: Size) -> None:
        left, self._top, right, bottom = track.box
        self._full_width, self._full_height = right - left, bottom - self._top
        self.time = self._whole_at = track.last_seen
        self.follow(track, size, ())

    def follow(self, track: Track, size: Size, anchors: tuple[Anchor, ...]) -> None:
        left, top, right, bottom = box = track.box
        width, height, time = right - left, bottom - top, track.last_seen
        if (
            height < _CUT_SHORT * self._full_height
            # One that walks away gets narrower too, and one that sits down lowers its top.
            and height * self._full_width < _CUT_SHORT * width * self._full_height
            and abs(top - self._top) < (self._full_height - height) / 3
            and top > BORDER * size[1]
            and time - self._whole_at <= _MAX_COVER_SECONDS
        ):
            height = self._full_height
            box = left, top, right, top + height
        else:
            share = (time - self._whole_at) / (time - self._whole_at + _MEMORY_SECONDS)
            self._full_width += share * (width - self._full_width)
            self._full_height += share * (height - self._full_height)
            self._whole_at = time
        self._top += (top - self._top) * (time - self.time) / (time - self.time + _MEMORY_SECONDS)
        self.time, self.width, self.height = time, width / size[0], height / size[1]
        self.points = points = {}
        for anchor in anchors:
            points[anchor] = anchor_of(box, anchor, size)
