"""One frame's windows: which boxes are looked for again, where, and how the result joins the boxes that are kept."""

import math
from collections.abc import Sequence

import numpy as np

from sightd.core import limits
from sightd.core.overlap import area, iou, overlap_share, shared_area
from sightd.core.records import Box, Detection
from sightd.imaging.network_input import WindowGrid
from sightd.plugins.pipeline.planner import Planner, is_cut, padded

_MARGIN = 16  # In the network's pixels. A detector needs to see some of what is around an object.
_MIN_SIDE = 96
_SIDE_GROWTH = 1.2  # Each size is planned once and then kept, so sides are few.
_OVERHEAD = 0.06  # Reading the weights for one more window costs about this share of a whole input.
_TOUCHING_SHARE = 0.1
_SAME_IOU, _PART_SHARE = 0.45, 0.7


class Windows:
    """Covers the places, and each earlier box that one of them touches. Boxes are in the frame's pixels."""

    def __init__(self, grid: WindowGrid, places: Sequence[Box], earlier: Sequence[Detection]) -> None:
        self._placement = placement = grid.placement
        self.kept = [found for found in earlier if not _touches(found.box, places)]
        self.places = [*places, *(found.box for found in earlier if _touches(found.box, places))]
        width, height = canvas = placement.canvas
        # On the whole input's own cells, an object scores much as it does in the whole frame.
        widths, heights = _sides(width, grid.step[0]), _sides(height, grid.step[1])
        self._planner = Planner(canvas, widths, heights, _OVERHEAD * width * height, grid.step)
        shown = placement.width, placement.height
        margins = (padded(self._scaled(box), _MARGIN, _MARGIN, shown) for box in self.places)
        boxes = [_moved(box, placement.left, placement.top) for box in margins]
        self.rectangles = tuple(group.view for group in self._planner.group(sorted(boxes, key=area, reverse=True)))
        """In the network's input. They never overlap."""

    @property
    def views(self) -> list[Box]:
        """The windows in the frame."""
        return list(map(tuple, self._placement.to_picture(np.array(self.rectangles, np.float32)).tolist()))

    @property
    def cost(self) -> float:
        """As a share of a whole input's."""
        return self._planner.cost(self.rectangles) / self._planner.cost([(0, 0, *self._placement.canvas)])

    def news_among(self, found: Sequence[Detection]) -> tuple[list[Detection], list[Detection]]:
        """Returns the boxes that are whole, and those that a window cuts.

        A window's margin has not changed, and was seen better in the whole frame, so what it shows is left out.
        """
        news = [
            new for new in found if _touches(new.box, self.places) and not any(_shows(new, old) for old in self.kept)
        ]
        cut = [new for new in news if self._is_cut(new.box)]
        return [new for new in news if new not in cut], cut

    def joined(self, news: Sequence[Detection]) -> list[Detection]:
        return sorted([*news, *self.kept], key=lambda found: -found.score)[: limits.MAX_DETECTIONS]

    def _is_cut(self, box: Box) -> bool:
        placement, scaled = self._placement, self._scaled(box)
        views = (_moved(rectangle, -placement.left, -placement.top) for rectangle in self.rectangles)
        return all(is_cut(scaled, view, (placement.width, placement.height)) for view in views)

    def _scaled(self, box: Box) -> Box:
        placement, (x0, y0, x1, y1) = self._placement, box
        across, down = placement.width / placement.picture[0], placement.height / placement.picture[1]
        return x0 * across, y0 * down, x1 * across, y1 * down


def _moved(box: Box, across: int, down: int) -> Box:
    return box[0] + across, box[1] + down, box[2] + across, box[3] + down


def _sides(whole: int, step: int) -> list[int]:
    sides = [math.ceil(_MIN_SIDE / step) * step]
    while sides[-1] < whole:
        sides.append(math.ceil(sides[-1] * _SIDE_GROWTH / step) * step)
    return [*sides[:-1], whole]


def _touches(box: Box, places: Sequence[Box]) -> bool:
    return any(overlap_share(box, place) >= _TOUCHING_SHARE for place in places)


def _shows(new: Detection, old: Detection) -> bool:
    """Whether the new box is on the old one's object, or on a part of it."""
    is_part = new.label == old.label and shared_area(new.box, old.box) > _PART_SHARE * area(new.box)
    return is_part or iou(new.box, old.box) > _SAME_IOU
