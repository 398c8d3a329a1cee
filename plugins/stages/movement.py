"""Tells from a track's boxes whether its object has moved. A box also changes when something passes in front."""

from sightd.core.records import Box, Size

_BORDER = 0.02  # A box's edge within this fraction of the frame's border is cut by it.
_MIN_SIZE = 0.02  # A fraction of the frame. Smaller boxes jitter by as many pixels as one of this size.
_EDGE_TOLERANCE = 0.1  # An edge that has shifted by less than this fraction of the box's size has not moved.


class Movement:
    def __init__(self, origin: Box) -> None:
        self.origin = origin
        self.distance = 0.0
        """How far the latest box lies from the origin, in the object's own sizes."""
        self.furthest = 0.0
        """The greatest distance that two boxes in a row have reached, since one alone may be a stray."""

    def update(self, box: Box, size: Size) -> None:
        if not any(cut_edges(self.origin, size)) and _is_uncovered(self.origin, box):
            self.origin = box
        before, self.distance = self.distance, _distance_moved(self.origin, box, size)
        self.furthest = max(self.furthest, min(before, self.distance))


def cut_edges(box: Box, size: Size) -> tuple[bool, bool, bool, bool]:
    """Returns whether the frame's border cuts the box at its left, top, right and bottom."""
    (x0, y0, x1, y1), (width, height) = box, size
    across, down = _BORDER * width, _BORDER * height
    return x0 < across, y0 < down, x1 > width - across, y1 > height - down


def _is_uncovered(was: Box, now: Box) -> bool:
    """Whether the box has grown at just one edge, as when more of the object comes into view."""
    width, height = now[2] - now[0], now[3] - now[1]
    if width * height * (1 - 3 * _EDGE_TOLERANCE) <= (was[2] - was[0]) * (was[3] - was[1]):
        return False
    *others, largest = sorted(abs(now[i] - was[i]) / max((width, height)[i % 2], 1) for i in range(4))
    return largest > 3 * _EDGE_TOLERANCE and others[-1] <= _EDGE_TOLERANCE


def _distance_moved(was: Box, now: Box, size: Size) -> float:
    """Opposite edges must both shift, since a passer-by shifts only one of them."""
    distance, growths, both_edges_moved = 0.0, [], False
    was_cut, is_cut = cut_edges(was, size), cut_edges(now, size)
    for axis in (0, 1):
        min_side = _MIN_SIZE * size[axis]
        before, after = max(was[axis + 2] - was[axis], min_side), max(now[axis + 2] - now[axis], min_side)
        first, second = now[axis] - was[axis], now[axis + 2] - was[axis + 2]
        shift = min(abs(first), abs(second)) / max(before, after)
        if first * second > 0:
            distance = max(distance, shift)
        if was_cut[axis] != was_cut[axis + 2]:
            # Of an object that comes in over the border, only the leading edge shows.
            distance = max(distance, (second if was_cut[axis] else -first) / before)
        elif not was_cut[axis] and is_cut[axis] != is_cut[axis + 2]:
            # Of one that goes out, only the trailing edge does.
            distance = max(distance, (-second if is_cut[axis] else first) / before)
        both_edges_moved |= shift > _EDGE_TOLERANCE
        growths.append(after / before)
    if both_edges_moved:
        # Straight towards the camera or away from it, the width and the height change together.
        distance = max(distance, min(growths) - 1, 1 / max(growths) - 1)
    return distance
