"""The spot where an object stands, and for how long it has stood there."""

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box
from sightd.plugins.stages.track.pixels import Pixels
from sightd.plugins.stages.track.template import Template

_PARKED_SECONDS = 2.0
SAME_SPOT_IOU = 0.7
_INSIDE_SHARE = 0.85
# One stray box does not undo an hour of standing.
_STRAYS_TO_LEAVE, _SECONDS_TO_LEAVE = 3, 1.0


class StationaryState:
    def __init__(self, box: Box, time: float) -> None:
        self._restart(box, time)

    def _restart(self, box: Box, time: float) -> None:
        self.box, self.since, self.last_occupied = box, time, time
        self.seconds = 0.0  # For how long it was detected here, discounted if it was often missed.
        self.template: Template | None = None
        self.is_filled = True  # The latest box covered the whole spot.
        self.is_vacated = False  # The spot has been seen empty since the latest box.
        self._detected_seconds, self._strays = 0.0, 0

    @property
    def has_parked(self) -> bool:
        return self.seconds >= _PARKED_SECONDS

    @property
    def is_parked(self) -> bool:
        """Whether it has parked, and its latest box was still in the spot."""
        return self.has_parked and not self._strays

    def update(self, box: Box, time: float, pixels: Pixels, detected_seconds: float) -> None:
        self.is_filled, self.is_vacated = iou(box, self.box) >= SAME_SPOT_IOU, False
        self._strays = 0 if self.is_filled or self.is_visible_part(box, pixels) else self._strays + 1
        self.stay(time, detected_seconds)
        has_left = self._strays >= _STRAYS_TO_LEAVE and time - self.last_occupied >= _SECONDS_TO_LEAVE
        if has_left or (self._strays and not self.has_parked):
            self._restart(box, time)

    def stay(self, time: float, detected_seconds: float) -> None:
        if self._strays:
            return
        self.last_occupied = time
        if detected_seconds:
            self._detected_seconds += detected_seconds
            self.seconds = self._detected_seconds**2 / max(time - self.since, self._detected_seconds)

    def check_unchanged(self, pixels: Pixels) -> bool:
        """Whether the spot's pixels are unchanged. If so, the object never left, and stray boxes are forgotten."""
        if self.template is None or not self.template.is_unchanged(pixels):
            return False
        self._strays, self.is_vacated = 0, False
        return True

    def contains(self, box: Box) -> bool:
        return shared_area(box, self.box) >= _INSIDE_SHARE * area(box)

    def is_visible_part(self, box: Box, pixels: Pixels) -> bool:
        """A box also shrinks when something comes in front, but then what is left of it looks as before."""
        return self.template is not None and self.contains(box) and self.template.is_unchanged(pixels, box)
