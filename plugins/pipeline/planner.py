"""Where the detector looks. Windows, the second look and the closer look differ only in the views that they allow.

A view is a rectangle that the detector is shown. A window is shown at the whole frame's scale, so its size decides
its cost. A crop fills the detector's input, so its size decides its scale.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sightd.core.overlap import area, shared_area
from sightd.core.records import Box, Rectangle, Size

_EDGE_PIXELS, _EDGE_SHARE = 2, 0.008


@dataclass(eq=False)
class Group:
    """Boxes that one view holds."""

    members: list[int]
    bounds: Box
    view: Rectangle


@dataclass(frozen=True)
class Planner:
    picture: Size
    widths: Sequence[int]
    heights: Sequence[int]
    """The sides that a view may have, shortest first."""
    overhead: float = 0
    """What each view costs beyond its pixels."""
    step: Size = 1, 1
    """A view begins at a multiple of this, unless it ends at the picture's edge."""

    def view_of(self, box: Box) -> Rectangle | None:
        """Returns the smallest view that holds the box, or None if none does."""
        across = _span(box[0], box[2], self.widths, self.step[0], self.picture[0])
        down = across and _span(box[1], box[3], self.heights, self.step[1], self.picture[1])
        return (across[0], down[0], across[1], down[1]) if across and down else None

    def cost(self, views: Iterable[Rectangle]) -> float:
        return sum(area(view) + self.overhead for view in views)

    def group(self, boxes: Sequence[Box]) -> list[Group]:
        """Each box must fit a view. Groups join, nearest first, if their views overlap or one view costs less."""
        groups: list[Group] = []
        for index, box in enumerate(boxes):
            view = self.view_of(box)
            assert view
            group = Group([index], box, view)
            while joins := [(joined, other) for other in groups if (joined := self._joined(other, group))]:
                group, other = min(joins, key=lambda join: area(join[0].bounds))
                groups.remove(other)
            groups.append(group)
        return groups

    def _joined(self, one: Group, other: Group) -> Group | None:
        bounds = hull(one.bounds, other.bounds)
        view = self.view_of(bounds)
        if view and (shared_area(one.view, other.view) or self.cost([view]) <= self.cost([one.view, other.view])):
            return Group(one.members + other.members, bounds, view)
        return None


def _span(start: float, end: float, sides: Sequence[int], step: int, limit: int) -> tuple[int, int] | None:
    latest = int(start // step) * step
    for side in sides:
        if latest + side >= min(end, limit):
            earliest, centred = math.ceil((end - side) / step) * step, round((start + end - side) / 2 / step) * step
            first = min(max(centred, earliest, 0), latest, limit - side)
            return first, first + side
    return None


def is_cut(box: Box, view: Box, picture: Size) -> bool:
    """Whether the box reaches an edge of the view that is not also the picture's."""
    for axis, side in enumerate(picture):
        start, end = view[axis], view[axis + 2]
        near = _EDGE_PIXELS + _EDGE_SHARE * (end - start)
        if (start > 0 and box[axis] < start + near) or (end < side and box[axis + 2] > end - near):
            return True
    return False


def hull(one: Box, other: Box) -> Box:
    return min(one[0], other[0]), min(one[1], other[1]), max(one[2], other[2]), max(one[3], other[3])


def padded(box: Box, across: float, down: float, picture: Size) -> Box:
    x0, y0, x1, y1 = box
    return max(x0 - across, 0), max(y0 - down, 0), min(x1 + across, picture[0]), min(y1 + down, picture[1])


def pieces(box: Box, size: tuple[float, float]) -> list[Box]:
    """Splits the box into equal parts of at most this size."""
    x0, y0, x1, y1 = box
    columns, rows = max(1, math.ceil((x1 - x0) / size[0])), max(1, math.ceil((y1 - y0) / size[1]))
    width, height = (x1 - x0) / columns, (y1 - y0) / rows
    return [
        (x0 + column * width, y0 + row * height, x0 + (column + 1) * width, y0 + (row + 1) * height)
        for row in range(rows)
        for column in range(columns)
    ]
