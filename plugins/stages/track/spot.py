"""The spot where an object stands, and for how long it has stood there."""

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.template import Template

SAME_SPOT_IOU = 0.7
_PARKED_SECONDS = 2.0
_INSIDE_SHARE = 0.85
_LEAVING_SECONDS = 1.0  # One stray box does not undo an hour of standing.
_TEMPLATE_SECONDS = 4.0


class Spot:
    def __init__(self, box: Box, clock: float) -> None:
        self.box, self.since = box, clock
        self.seconds = 0.0
        self.template: Template | None = None
        self._template_time = clock
        self._left_at: float | None = None

    @property
    def is_parked(self) -> bool:
        return self.seconds >= _PARKED_SECONDS and self._left_at is None

    def after(self, box: Box, clock: float, pixels: Pixels, *, is_strong: bool) -> "Spot":
        """Returns this spot, or a new one if the box shows that the object has left it."""
        is_filled = iou(box, self.box) >= SAME_SPOT_IOU
        if not is_filled and self.seconds < _PARKED_SECONDS:
            return Spot(box, clock)
        if not (is_filled or self.contains(box) or self.is_unchanged(pixels)):
            self._left_at = clock if self._left_at is None else self._left_at
            return Spot(box, clock) if clock - self._left_at >= _LEAVING_SECONDS else self
        self._left_at = None
        if is_strong:
            self.stay(clock)
            if is_filled and (self.template is None or clock - self._template_time >= _TEMPLATE_SECONDS):
                self.box, self.template, self._template_time = box, Template.of(box, pixels), clock
        return self

    def stay(self, clock: float) -> None:
        if self._left_at is None:
            self.seconds = clock - self.since

    def contains(self, box: Box) -> bool:
        """A box shrinks when something comes in front."""
        return shared_area(box, self.box) >= _INSIDE_SHARE * area(box)

    def is_unchanged(self, pixels: Pixels) -> bool:
        return self.seconds >= _PARKED_SECONDS and self.template is not None and self.template.is_unchanged(pixels)
