"""For how long an object has stood in one place."""

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box
from sightd.plugins.stages.track.appearance import Pixels
from sightd.plugins.stages.track.template import Template

_SETTLING_SECONDS = 2.0
SAME_PLACE_IOU = 0.7
_INSIDE = 0.85
# One odd box does not undo an hour of standing.
_STRAYS_TO_LEAVE, _SECONDS_TO_LEAVE = 3, 1.0


class StationaryState:
    def __init__(self, box: Box, time: float) -> None:
        self._begin(box, time)

    def _begin(self, box: Box, time: float) -> None:
        self.box, self.since = box, time
        self.seconds = 0.0
        """For how long it was detected here, less for one that was often missed between."""
        self._detected_seconds = 0.0
        self.place: Template | None = None
        self.whole = True
        """Whether the latest box filled the place."""
        self.vacated = False
        """Since its latest box, the place has been seen empty."""
        self._strays, self._last_there = 0, time

    @property
    def has_settled(self) -> bool:
        return self.seconds >= _SETTLING_SECONDS

    @property
    def settled(self) -> bool:
        """And its latest box was still there."""
        return self.seconds >= _SETTLING_SECONDS and not self._strays

    def see(self, box: Box, time: float, pixels: Pixels, detected_seconds: float) -> None:
        self.whole, self.vacated = iou(box, self.box) >= SAME_PLACE_IOU, False
        if self.whole or self.is_visible_part(box, pixels):
            self._strays = 0
            self.stay(time, detected_seconds)
            return
        self._strays += 1
        has_left = self._strays >= _STRAYS_TO_LEAVE and time - self._last_there >= _SECONDS_TO_LEAVE
        if has_left or not self.has_settled:
            self._begin(box, time)

    def stay(self, time: float, detected_seconds: float) -> None:
        if self._strays:
            return
        self._last_there = time
        if detected_seconds:
            self._detected_seconds += detected_seconds
            self.seconds = self._detected_seconds**2 / max(time - self.since, self._detected_seconds)

    def skip_gap(self, seconds: float) -> None:
        self.since += seconds
        self._last_there += seconds

    def is_unchanged(self, pixels: Pixels) -> bool:
        """If it is, the object never left, whatever its latest boxes said."""
        if self.place is None or not self.place.is_unchanged(pixels):
            return False
        self._strays, self.vacated = 0, False
        return True

    def holds(self, box: Box) -> bool:
        return shared_area(box, self.box) >= _INSIDE * area(box)

    def is_visible_part(self, box: Box, pixels: Pixels) -> bool:
        """A box also shrinks when something comes in front, but then what is left of it looks as before."""
        return self.place is not None and self.holds(box) and self.place.is_unchanged(pixels, box)
