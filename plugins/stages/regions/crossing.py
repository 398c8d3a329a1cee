"""Decides when a jittery point has crossed a line."""

import math
from dataclasses import dataclass

from sightd.core.geometry import BORDER, runs_along_border
from sightd.core.rules import Line, Point

# A crossing must cover this many margins from the farthest point on the old side, so jitter never counts.
MIN_TRAVEL = 4


class Tripwire:
    """A line whose positive side is on the right or below, whatever the order of its points."""

    def __init__(self, name: str, line: Line) -> None:
        self.name, self.labels, self.anchor = name, line.labels, line.anchor
        a, b = sorted(line.points)
        self.shape = a, b, line.anchor
        upright = "left" in line.ways
        if runs_along_border(a, b):
            # No point gets beyond the frame's edge, so move the line in until a clipped box can cross it.
            axis = 0 if upright else 1
            place = min(max(a[axis], 2 * BORDER), 1 - 2 * BORDER)
            a, b = (((place, y) if upright else (x, place)) for x, y in (a, b))
        self._start, self._length = a, math.dist(a, b)
        self._along = dx, dy = (b[0] - a[0]) / self._length, (b[1] - a[1]) / self._length
        self.normal = nx, ny = (dy, -dx) if upright and dy > 0 else (-dy, dx)
        self._offset = nx * a[0] + ny * a[1]
        corners = [self.distance((x, y)) for x in (0, 1) for y in (0, 1)]
        self.room = {1: max(corners) - BORDER, -1: -min(corners) - BORDER}  # How far a point can get on each side.
        self.directions = {side: line.counted.get(way) for side, way in zip((-1, 1), line.ways, strict=True)}

    def distance(self, point: Point) -> float:
        distance = self.normal[0] * point[0] + self.normal[1] * point[1] - self._offset
        return distance if abs(distance) > 1e-9 else 0.0

    def overshoot(self, start: Point, end: Point) -> float:
        """How far beyond the line's ends a step from one side to the other passes. It is 0 between them."""
        before, after = self.distance(start), self.distance(end)
        share = before / (before - after)
        x, y = (start[i] + share * (end[i] - start[i]) - self._start[i] for i in (0, 1))
        along = x * self._along[0] + y * self._along[1]
        return round(max(0.0, -along, along - self._length), 9)


@dataclass(slots=True)
class CrossingState:
    """Where one track is, relative to one line."""

    wire: Tripwire
    point: Point = (0.0, 0.0)
    side: int = 0  # The side that it is known to be on, or 0 until it has been off the line.
    farthest: float = 0.0  # Its largest distance from the line since it came to that side.
    beyond: float = 0.0  # How far it is on the other side. This is negative on its own side.
    overshoot: float = 0.0  # How far beyond the line's ends it passed when it last stepped to the other side.
    margin: float = 0.0

    def step(self, point: Point) -> None:
        distance = self.wire.distance(point)
        if not self.side and distance:
            self.side = 1 if distance > 0 else -1
        beyond = -self.side * distance
        if beyond > 0 >= self.beyond:
            self.overshoot = self.wire.overshoot(self.point, point)
        elif -beyond > self.farthest:
            self.farthest = -beyond
        self.point, self.beyond = point, beyond

    @property
    def needed(self) -> float:
        """How far beyond the line it must get for the crossing to count."""
        return max(min(self.margin, self.wire.room[-self.side] / 2), MIN_TRAVEL * self.margin - self.farthest)

    def has_travelled(self, margins: float) -> bool:
        return self.beyond > 0 and self.farthest + self.beyond >= margins * self.margin

    def change_side(self) -> None:
        self.side, self.farthest, self.beyond = -self.side, self.beyond, -self.beyond
