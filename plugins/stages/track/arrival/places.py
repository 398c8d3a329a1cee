"""Places whose object is no news: scenery, a parked thing that was announced before, or a user's mark."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np

from sightd.core.labels import group_of
from sightd.core.overlap import iou, table
from sightd.core.records import Box, Floats, Look, Size
from sightd.core.rules import Mark
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.appearance import describe, difference
from sightd.plugins.stages.track.template import SIDE, Template
from sightd.plugins.stages.track.tracklet import Tracklet

_MAX_PLACES, _CHECKS_PER_FRAME = 128, 2
_SAME_PLACE_IOU = 0.5
# Both are strict, so that two people do not match just because the ground behind them does.
_SAME_CORRELATION, _SAME_COLOURS = 0.9, 0.15
_SWAYING_CORRELATION = 0.5
_GONE_SECONDS = 30.0  # A shorter change is more likely something that passes in front.


@dataclass(eq=False)
class Place:
    label: str | None
    """None for a mark, since a coat may pass for a cat today and for a person tomorrow."""
    template: Template
    colours: Floats
    reason: str
    track_id: int = 0
    changed_at: float = math.inf

    @classmethod
    def of(cls, track: Tracklet, pixels: Pixels, reason: str) -> Self:
        colours = describe(pixels, table([track.box], 4))[0]
        return cls(track.label, Template.of(track.box, pixels), colours, reason, track.id)

    @classmethod
    def of_mark(cls, mark: Mark, size: Size) -> Self:
        look = mark.look
        patch = np.frombuffer(look.patch, np.uint8).reshape(SIDE, SIDE).astype(np.float32)
        colours = (np.frombuffer(look.colours, np.uint8) / 255).astype(np.float32)
        template = Template(_scaled(look.box, *size), patch)
        return cls(None, template, colours, f"it looks like the event {mark.event}, which is marked as false")

    def look(self, size: Size) -> Look:
        box = _scaled(self.template.box, 1 / size[0], 1 / size[1])
        return Look(
            box, *(values.round().astype(np.uint8).tobytes() for values in (self.template.patch, self.colours * 255))
        )

    def holds(self, track: Tracklet, pixels: Pixels) -> bool:
        is_alike = self.label is None or group_of(self.label) == group_of(track.label)
        return is_alike and iou(self.template.box, track.box) >= _SAME_PLACE_IOU and self.is_unchanged(pixels)

    def is_unchanged(self, pixels: Pixels) -> bool:
        """The pattern outlasts a change of light, and the colours outlast wind. At night, colours alone say little."""
        if self.template.is_unchanged(pixels, _SAME_CORRELATION):
            return True
        is_alike = self.template.is_unchanged(pixels, _SWAYING_CORRELATION) or self.template.stays_plain(pixels)
        return (
            is_alike and difference(self.colours, describe(pixels, table([self.template.box], 4))[0]) <= _SAME_COLOURS
        )


class KnownPlaces:
    def __init__(self) -> None:
        self.marks: list[Place] = []
        self._places = deque[Place](maxlen=_MAX_PLACES)

    def add(self, place: Place) -> Place:
        self._places.append(place)
        return place

    def holding(self, track: Tracklet, pixels: Pixels, before_id: float = math.inf) -> Place | None:
        places = (place for place in (*self.marks, *self._places) if place.track_id < before_id)
        return next((place for place in places if place.holds(track, pixels)), None)

    def forget_changed(self, pixels: Pixels, clock: float) -> None:
        """Whatever has left must be announced on its return."""
        for _ in range(min(_CHECKS_PER_FRAME, len(self._places))):
            place = self._places.popleft()
            place.changed_at = math.inf if place.is_unchanged(pixels) else min(place.changed_at, clock)
            if clock - place.changed_at < _GONE_SECONDS:
                self._places.append(place)


def _scaled(box: Box, across: float, down: float) -> Box:
    return box[0] * across, box[1] * down, box[2] * across, box[3] * down
