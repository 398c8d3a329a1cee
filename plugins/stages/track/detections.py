"""A frame's sightings, sorted into objects and second boxes on them."""

import numpy as np

from sightd.core.overlap import overlaps_among, table
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.stages.track.appearance import Pixels, describe
from sightd.plugins.stages.track.kalman import cuts

MAX_BOXES = 200
_SAME_BOX_IOU = 0.7
_RIDER_IOU = 0.85
"""People sit on things and carry them, so only a closer fit makes another label's box theirs."""
_WEAK_ECHO_IOU = 0.5
_NESTED_SHARE, _NESTED_IOU = 0.75, 0.25


class FrameDetections:
    """`sightings` are the candidates for tracks, strong ones first. The arrays have a row for each."""

    def __init__(self, sightings: list[Sighting], pixels: Pixels) -> None:
        ranked = sorted(sightings, key=lambda it: (it.weak, -it.score))[:MAX_BOXES]
        boxes = table([it.box for it in ranked], 4)
        weak = np.array([it.weak for it in ranked], bool)
        classes = np.array([it.class_id for it in ranked])
        ious, inside = overlaps_among(boxes)
        alike = classes[:, None] == classes
        self._nested = alike & (np.maximum(inside, inside.T) >= _NESTED_SHARE) & (ious >= _NESTED_IOU)
        echoes = weak[:, None] & (self._nested | (alike & (ious >= _WEAK_ECHO_IOU)))

        self.seconds: dict[Sighting, list[Sighting]] = {}
        """The other boxes on a candidate's object."""
        dropped: set[int] = set()
        for pair in np.flatnonzero((ious >= _SAME_BOX_IOU) | echoes).tolist():
            worse, better = divmod(pair, len(ranked))
            if better > worse or worse in dropped or better in dropped:
                continue
            if (ranked[worse].label == "person") == (ranked[better].label == "person") or (
                ious[worse, better] >= _RIDER_IOU
            ):
                dropped.add(worse)
                self.seconds.setdefault(ranked[better], []).append(ranked[worse])

        self._kept = kept = np.array([it for it in range(len(ranked)) if it not in dropped], np.intp)
        self.sightings: list[Sighting] = [ranked[it] for it in kept.tolist()]
        self.boxes, self.weak, self.classes = boxes[kept], weak[kept], classes[kept]
        self.cut_across, self.cut_down = table([cuts(it.box, pixels.size) for it in self.sightings], 2).T
        self.looks = describe(pixels, self.boxes)
        self.clear_shares = 1 - inside[:, kept[~self.weak]].max(axis=1, initial=0)[kept]
        """How much of each box the one that overlaps it most leaves free."""

    def nested_with(self, index: int) -> list[int]:
        """Boxes of its label that lie within it, or it within them."""
        found: list[int] = np.flatnonzero(self._nested[self._kept[index], self._kept]).tolist()
        return found
