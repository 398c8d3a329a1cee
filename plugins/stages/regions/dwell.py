"""Decides when a jittery point is in a polygon."""

from dataclasses import dataclass

from sightd.core.geometry import Area
from sightd.core.rules import Point

# With frames this far apart, one sighting inside may be a whole visit. With closer frames, it is a stray box.
_LONG_STEP_SECONDS = 0.15
# Between sightings at most this far apart, an object is assumed to go straight, and may pass through a zone.
_STRAIGHT_SECONDS = 1.5
_FAR_MARGINS = 4  # A point that is this many margins outside leaves this many times sooner.


@dataclass(slots=True)
class Dwell:
    """One stay in a zone. Its times leave out the waits for entering and leaving."""

    since: float
    until: float  # When it was last inside.
    outside_since: float | None = None  # When it went beyond the margin, if it is there now.


@dataclass(slots=True)
class ZoneState:
    """Whether one track is in one zone.

    It enters once it is a margin inside, or has been just inside for `delay`. A narrow zone asks for less depth.
    It leaves once it has been more than a margin outside for `delay`, so standing on the edge makes one event.
    """

    area: Area
    delay: float
    dwell: Dwell | None = None
    depth: float = 0.0  # How far inside it is, while it has not entered. It is 0 outside.
    edge_since: float | None = None  # When it first stepped in, while it has not entered.
    _depth_sum: float = 0.0
    _outside: tuple[Point, float] | None = None

    def step(self, point: Point, time: float, interval: float, margin: float) -> None:
        inside = self.area.contains(point)
        if self.dwell:
            self._step_entered(self.dwell, point, time, margin, inside)
        elif inside:
            self._step_inside(point, time, interval, self.entry_depth(margin))
        else:
            self._step_outside(point, time, margin)
        if not inside:
            self._outside = point, time

    def move(self, area: Area, point: Point, margin: float) -> None:
        """Takes a new polygon. A point that is now well outside leaves at once, since its track may stay hidden."""
        self.area, self.depth, self.edge_since, self._outside = area, 0.0, None, None
        if not area.contains(point) and area.distance_to_edge(point) > margin:
            self.dwell = None

    def entry_depth(self, margin: float) -> float:
        return min(margin, self.area.core_depth)

    def _step_inside(self, point: Point, time: float, interval: float, needed: float) -> None:
        was_inside, self.depth = self.depth > 0, self.area.distance_to_edge(point)
        if self.edge_since is None:
            self.edge_since, self._depth_sum = time, 0.0
        self._depth_sum += min(self.depth, needed)
        is_deep = self.depth >= needed and (was_inside or interval >= _LONG_STEP_SECONDS)
        if is_deep or time - self.edge_since >= self.delay:
            self._enter(Dwell(self.edge_since, time))

    def _step_outside(self, point: Point, time: float, margin: float) -> None:
        if self.edge_since is not None:
            # Jitter takes it out now and then. What counts is whether it is inside on average.
            self.depth = 0.0
            self._depth_sum -= self.area.distance_to_edge(point)
            if self._depth_sum <= 0 or time - self.edge_since > 2 * self.delay:
                self.edge_since = None
        if self._outside:
            start, then = self._outside
            is_recent = time - then <= _STRAIGHT_SECONDS
            if is_recent and (shares := self.area.passage(start, point, self.entry_depth(margin))):
                since, until = (then + share * (time - then) for share in shares)
                self._enter(dwell := Dwell(since, until))
                self._step_entered(dwell, point, time, margin, inside=False)

    def _enter(self, dwell: Dwell) -> None:
        self.dwell, self.edge_since, self.depth = dwell, None, 0.0

    def _step_entered(self, dwell: Dwell, point: Point, time: float, margin: float, inside: bool) -> None:
        if inside or (distance := self.area.distance_to_edge(point)) <= margin:
            dwell.until, dwell.outside_since = time, None
            return
        if dwell.outside_since is None:
            dwell.outside_since = time
        delay = self.delay / _FAR_MARGINS if distance > _FAR_MARGINS * margin else self.delay
        if time - dwell.outside_since >= delay:
            self.dwell = None
