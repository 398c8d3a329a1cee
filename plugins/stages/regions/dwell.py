"""When a point that wobbles is in a polygon."""

from dataclasses import dataclass

from sightd.core.geometry import Area
from sightd.core.rules import Point

_LONG_STEP_SECONDS = 0.15
"""At a lower frame rate, one sighting may be all that there is of a stay. At a higher, it is a stray box."""
_STRAIGHT_SECONDS = 1.5
"""For this long an object is taken to go straight from where it was seen."""
_FAR = 4
"""One that is this many margins outside leaves in that share of the delay."""


@dataclass(slots=True)
class Dwell:
    since: float
    until: float
    """When it was last inside."""
    outside_since: float | None = None
    """When it went beyond the margin, if it is there now."""


@dataclass(slots=True)
class ZoneState:
    """One track and one zone."""

    area: Area
    delay: float
    stay: Dwell | None = None
    depth: float = 0.0
    """How far inside it is, while it has not entered. It is 0 outside."""
    edge_since: float | None = None
    """When it first stepped in, while it has not entered."""
    _depth_sum: float = 0.0
    _outside: tuple[Point, float] | None = None

    def step(self, point: Point, time: float, interval: float, margin: float) -> None:
        inside = self.area.contains(point)
        if self.stay:
            self._remain(self.stay, point, time, margin, inside)
        elif inside:
            self._come_in(point, time, interval, self.entry_depth(margin))
        else:
            self._pass_by(point, time, margin)
        if not inside:
            self._outside = point, time

    def entry_depth(self, margin: float) -> float:
        return min(margin, self.area.core_depth)

    def _come_in(self, point: Point, time: float, interval: float, needed: float) -> None:
        was_inside, self.depth = self.depth > 0, self.area.distance_to_edge(point)
        if self.edge_since is None:
            self.edge_since, self._depth_sum = time, 0.0
        self._depth_sum += min(self.depth, needed)
        is_deep = self.depth >= needed and (was_inside or interval >= _LONG_STEP_SECONDS)
        if is_deep or time - self.edge_since >= self.delay:
            self._enter(Dwell(self.edge_since, time))

    def _pass_by(self, point: Point, time: float, margin: float) -> None:
        if self.edge_since is not None:
            # Jitter takes it out now and then. What counts is whether it is inside on average.
            self.depth = 0.0
            self._depth_sum -= self.area.distance_to_edge(point)
            if self._depth_sum <= 0 or time - self.edge_since > 2 * self.delay:
                self.edge_since = None
        if self._outside:
            start, then = self._outside
            if time - then <= _STRAIGHT_SECONDS and (
                shares := self.area.passage(start, point, self.entry_depth(margin))
            ):
                since, until = (then + share * (time - then) for share in shares)
                self._enter(stay := Dwell(since, until))
                self._remain(stay, point, time, margin, inside=False)

    def _enter(self, stay: Dwell) -> None:
        self.stay, self.edge_since, self.depth = stay, None, 0.0

    def _remain(self, stay: Dwell, point: Point, time: float, margin: float, inside: bool) -> None:
        if inside or (distance := self.area.distance_to_edge(point)) <= margin:
            stay.until, stay.outside_since = time, None
            return
        if stay.outside_since is None:
            stay.outside_since = time
        if time - stay.outside_since >= (self.delay / _FAR if distance > _FAR * margin else self.delay):
            self.stay = None
