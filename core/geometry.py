"""Polygons and segments whose coordinates are fractions of the frame."""

import itertools
import math
from collections.abc import Sequence

from sightd.core.records import Box, Size
from sightd.core.rules import Anchor, Point

MAX_POLYGON_POINTS = 64
BORDER = 0.005
"""A point this near the frame's edge counts as on it. A shape drawn with a mouse seldom gets nearer."""
_FAR_BORDER = 1 - BORDER
_GRID = 10**9
"""Shapes are checked in whole billionths, so that collinear decimal points are exactly collinear."""


def anchor_of(box: Box, anchor: Anchor, size: Size) -> Point:
    """Returns a box's anchor, kept just inside the frame so that a clipped box is in a shape that reaches the edge."""
    x = (box[0] + box[2]) / 2 / size[0]
    y = (box[3] if anchor == "bottom" else (box[1] + box[3]) / 2) / size[1]
    return (
        BORDER if x < BORDER else _FAR_BORDER if x > _FAR_BORDER else x,
        BORDER if y < BORDER else _FAR_BORDER if y > _FAR_BORDER else y,
    )


def runs_along_border(a: Point, b: Point) -> bool:
    return any(max(pair) <= BORDER or min(pair) >= _FAR_BORDER for pair in zip(a, b, strict=True))


class Area:
    """A polygon that `polygon_problem` accepts."""

    def __init__(self, points: Sequence[Point]) -> None:
        edges = [(a, b) for a, b in itertools.pairwise([*points, points[0]]) if math.dist(a, b) > 1 / _GRID]
        xs, ys = zip(*points, strict=True)
        self._left, self._right, self._top, self._bottom = min(xs), max(xs), min(ys), max(ys)
        self._sloping = [(ax, ay, by, (bx - ax) / (by - ay)) for (ax, ay), (bx, by) in edges if ay != by]
        # Nothing crosses an edge that lies on the frame's border, so distances ignore such edges.
        self._passable = [(a, b) for a, b in edges if not runs_along_border(a, b)]
        self._rays = [(*a, b[0] - a[0], b[1] - a[1], math.dist(a, b) ** 2) for a, b in self._passable]
        area = abs(sum(_cross(points[0], a, b) for a, b in edges)) / 2
        self.core_depth = area / (sum(math.dist(a, b) for a, b in edges) or 1) / 2
        """A distance from the edges that much of the polygon reaches, however small or thin it is."""

    def contains(self, point: Point) -> bool:
        x, y = point
        inside = False
        if self._left <= x <= self._right and self._top <= y <= self._bottom:
            for ax, ay, by, slope in self._sloping:
                if (ay > y) != (by > y) and x < ax + (y - ay) * slope:
                    inside = not inside
        return inside

    def distance_to_edge(self, point: Point) -> float:
        """Returns the distance from a point inside or outside to the nearest edge, and at most 1."""
        x, y = point
        nearest = 1.0
        for ax, ay, dx, dy, square_length in self._rays:
            px, py = x - ax, y - ay
            along = (px * dx + py * dy) / square_length
            if along >= 1:
                px, py = px - dx, py - dy
            elif along > 0:
                px, py = px - along * dx, py - along * dy
            if (square := px * px + py * py) < nearest:
                nearest = square
        return math.sqrt(nearest)

    def passage(self, start: Point, end: Point, depth: float) -> tuple[float, float] | None:
        """Returns where a straight path between two outside points enters and leaves, as fractions of its length.

        Returns None unless the path goes at least `depth` inside.
        """
        (sx, sy), (ex, ey) = start, end
        if (
            (sx < self._left and ex < self._left)
            or (sx > self._right and ex > self._right)
            or (sy < self._top and ey < self._top)
            or (sy > self._bottom and ey > self._bottom)
            or math.dist(start, end) < 2 * depth
        ):
            return None
        shares = []
        for a, b in self._passable:
            if (_cross(start, end, a) > 0) != (_cross(start, end, b) > 0):
                before, after = _cross(a, b, start), _cross(a, b, end)
                if before * after <= 0 and before != after:
                    shares.append(before / (before - after))
        for first, last in itertools.pairwise(sorted(shares)):
            share = (first + last) / 2
            middle = sx + share * (ex - sx), sy + share * (ey - sy)
            if self.contains(middle) and self.distance_to_edge(middle) >= depth:
                return first, last
        return None


def polygon_problem(points: Sequence[Point]) -> str | None:
    """Returns what is wrong and how to fix it, or None. A point may be doubled, and the last may repeat the first."""
    if problem := _range_problem(points):
        return problem
    corners = _corners(points)
    if (different := len(set(corners))) < 3:
        return f"it needs at least three different points and has {different}; give each corner as [x, y]"
    if len(corners) > MAX_POLYGON_POINTS:
        return f"it has {len(corners)} points; draw it with at most {MAX_POLYGON_POINTS}"
    if not any(_cross(corners[0], corners[1], other) for other in corners):
        return "its points lie on one straight line, so it has no area; move one of them off that line"
    if crossing := _crossing_edges(corners):
        first, second = (" to ".join(_text(corners[(i + end) % len(corners)]) for end in (0, 1)) for i in crossing)
        order = ", ".join(map(_text, _untangled(corners)))
        return (
            f"it crosses itself where the edge from {first} meets the edge from {second}; "
            f"list the points in order around the shape, such as [{order}]"
        )
    return None


def segment_problem(points: Sequence[Point]) -> str | None:
    """Returns what is wrong and how to fix it, or None."""
    if len(points) != 2:
        return f"it needs exactly two points and has {len(points)}; give its ends as [[x, y], [x, y]]"
    if problem := _range_problem(points):
        return problem
    if math.dist(*points) < 1e-6:
        return "its two points are the same; move one of them to the line's other end"
    return None


def _range_problem(points: Sequence[Point]) -> str | None:
    for x, y in points:
        if max(x, y) > 1:
            return (
                f"[{x:.10g}, {y:.10g}] seems to be in pixels or percent, but points are fractions of the frame, "
                "from 0 to 1; divide x by the frame's width and y by its height (or percent by 100)"
            )
    for x, y in points:
        if min(x, y) < 0:
            return f"[{x:.10g}, {y:.10g}] has a negative number; use fractions from 0 (left, top) to 1 (right, bottom)"
    return None


def _corners(points: Sequence[Point]) -> list[Point]:
    """Rounds the points to the grid, and drops consecutive repeats."""
    corners: list[Point] = [
        corner for corner, _ in itertools.groupby((round(x * _GRID), round(y * _GRID)) for x, y in points)
    ]
    return corners[:-1] if len(corners) > 1 and corners[0] == corners[-1] else corners


def _text(corner: Point) -> str:
    # Avoid exponents, which YAML reads as text.
    return "[" + ", ".join(f"{value / _GRID:.9f}".rstrip("0").rstrip(".") for value in corner) + "]"


def _cross(a: Point, b: Point, c: Point) -> float:
    """Returns a cross product whose sign tells on which side of the line through `a` and `b` the point `c` lies."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def _crossing_edges(corners: list[Point]) -> tuple[int, int] | None:
    """Returns the first two edges that have a point in common and are not neighbours."""
    edges = list(zip(corners, corners[1:] + corners[:1], strict=True))
    for (i, (a, b)), (j, (c, d)) in itertools.combinations(enumerate(edges), 2):
        if (
            1 < j - i < len(edges) - 1
            and max(min(a, b), min(c, d)) <= min(max(a, b), max(c, d))
            and _cross(a, b, c) * _cross(a, b, d) <= 0
            and _cross(c, d, a) * _cross(c, d, b) <= 0
        ):
            return i, j
    return None


def _untangled(corners: list[Point]) -> list[Point]:
    order = list(dict.fromkeys(corners))
    # Reversing the points between two crossing edges keeps most of the shape that was meant.
    for _ in corners:
        if not (crossing := _crossing_edges(order)):
            return order
        between = slice(crossing[0] + 1, crossing[1] + 1)
        order[between] = reversed(order[between])
    # This always works: from left to right along one side, and back along the other.
    first, *middle, last = sorted(order)
    side = 1 if any(_cross(first, last, point) > 0 for point in middle) else -1
    back = [point for point in middle if _cross(first, last, point) * side > 0]
    return [first, *(point for point in middle if point not in back), last, *reversed(back)]
