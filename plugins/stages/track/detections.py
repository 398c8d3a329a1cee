"""Sorts a frame's sightings into objects and duplicate boxes on them, such as a `truck` on a `car`."""

import numpy as np
from numpy.typing import NDArray

from sightd.core.labels import PERSON, group_of
from sightd.core.overlap import overlaps_among, table
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.appearance import describe
from sightd.plugins.stages.track.kalman import cut_by_border

MAX_BOXES = 200
_SAME_BOX_IOU = 0.7
_RIDER_IOU = 0.85  # People ride and carry things, so another label's box must fit closer to be a duplicate.
_WEAK_DUPLICATE_IOU = 0.5
_NESTED_SHARE, _NESTED_IOU = 0.75, 0.25


class FrameDetections:
    """`sightings` are the candidates for tracks, strong ones first. The arrays have a row for each."""

    def __init__(self, sightings: list[Sighting], pixels: Pixels, camera: CameraRules) -> None:
        ranked = sorted(sightings, key=lambda sighting: (sighting.weak, -sighting.score))[:MAX_BOXES]
        boxes = table([sighting.box for sighting in ranked], 4)
        weak = np.array([sighting.weak for sighting in ranked], bool)
        classes = np.array([sighting.class_id for sighting in ranked])
        ious, inside = overlaps_among(boxes)
        alike = classes[:, None] == classes
        self._nested = alike & (np.maximum(inside, inside.T) >= _NESTED_SHARE) & (ious >= _NESTED_IOU)
        weak_duplicates = weak[:, None] & (self._nested | (alike & (ious >= _WEAK_DUPLICATE_IOU)))

        self.duplicates: dict[Sighting, list[Sighting]] = {}
        dropped: set[int] = set()
        for pair in np.flatnonzero((ious >= _SAME_BOX_IOU) | weak_duplicates).tolist():
            worse, better = divmod(pair, len(ranked))
            if better > worse or worse in dropped or better in dropped:
                continue
            may_be_rider = (group_of(ranked[worse].label) == PERSON) != (group_of(ranked[better].label) == PERSON)
            if not may_be_rider or ious[worse, better] >= _RIDER_IOU:
                dropped.add(worse)
                self.duplicates.setdefault(ranked[better], []).append(ranked[worse])

        self._kept = kept = np.array([index for index in range(len(ranked)) if index not in dropped], np.intp)
        self.sightings: list[Sighting] = [ranked[index] for index in kept.tolist()]
        self.boxes, self.weak = boxes[kept], weak[kept]
        self.cut_across, self.cut_down = table([cut_by_border(seen.box, pixels.size) for seen in self.sightings], 2).T
        self._makes_events = camera.makes_events
        self._shows_visitor = np.array(
            [
                any(not box.weak and camera.makes_events(box.label) for box in self.boxes_on(row))
                for row in range(len(kept))
            ],
            bool,
        )
        self.appearances = describe(pixels, self.boxes)
        self.visible_shares = 1 - inside[:, kept[~self.weak]].max(axis=1, initial=0)[kept]

    def lack(self, label: str) -> NDArray[np.bool_]:
        """Marks the objects that have no box with that label."""
        return np.array([all(box.label != label for box in self.boxes_on(row)) for row in range(len(self.sightings))])

    def weak_for(self, label: str) -> NDArray[np.bool_]:
        """Marks the boxes that are poor evidence of such an object. A `chair` does not show that a person is there."""
        return ~self._shows_visitor if self._makes_events(label) else self.weak

    def boxes_on(self, index: int) -> list[Sighting]:
        return [self.sightings[index], *self.duplicates.get(self.sightings[index], ())]

    def nested_with(self, index: int) -> list[int]:
        """Returns the boxes of the same label that lie within this one, or around it."""
        found: list[int] = np.flatnonzero(self._nested[self._kept[index], self._kept]).tolist()
        return found
