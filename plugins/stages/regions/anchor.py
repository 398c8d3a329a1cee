"""Estimates a tracked object's anchor points, also while something hides its lower part."""

from sightd.core.geometry import BORDER, anchor_of
from sightd.core.records import Size, Track
from sightd.core.rules import Anchor, Point

JITTER = 0.1  # How far the box of a still object wanders, as a fraction of its size. No margin is smaller than this.
_SMOOTHING_SECONDS = 0.5
_MIN_VISIBLE_HEIGHT = 0.8
_MAX_OCCLUSION_SECONDS = 10.0


class AnchorEstimator:
    """A box that loses height at its bottom, while its top and its width stay, is taken at its former height."""

    __slots__ = ("_full_height", "_full_width", "_top", "_whole_at", "height", "points", "time", "width")
    # These are fractions of the frame, which `update` sets.
    points: dict[Anchor, Point]
    width: float
    height: float

    def __init__(self, track: Track) -> None:
        left, self._top, right, bottom = track.box
        self._full_width, self._full_height = right - left, bottom - self._top
        self.time = self._whole_at = track.last_seen

    def update(self, track: Track, size: Size) -> None:
        left, top, right, bottom = box = track.box
        width, height, time = right - left, bottom - top, track.last_seen
        if (
            height < _MIN_VISIBLE_HEIGHT * self._full_height
            # Someone who walks away gets narrower too, and someone who sits down lowers the box's top.
            and height * self._full_width < _MIN_VISIBLE_HEIGHT * width * self._full_height
            and abs(top - self._top) < (self._full_height - height) / 3
            and top > BORDER * size[1]
            and time - self._whole_at <= _MAX_OCCLUSION_SECONDS
        ):
            height = self._full_height
            box = left, top, right, top + height
        else:
            share = (time - self._whole_at) / (time - self._whole_at + _SMOOTHING_SECONDS)
            self._full_width += share * (width - self._full_width)
            self._full_height += share * (height - self._full_height)
            self._whole_at = time
        self._top += (top - self._top) * (time - self.time) / (time - self.time + _SMOOTHING_SECONDS)
        self.time, self.width, self.height = time, width / size[0], height / size[1]
        self.points = {"bottom": anchor_of(box, "bottom", size), "centre": anchor_of(box, "centre", size)}
