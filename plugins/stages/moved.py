"""Holds back the objects of a label with `must_move` until they have moved."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from sightd.core.records import Box, Size
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene

RULE = "must_move"
_MIN_SIZE = 0.02  # A fraction of the frame. Smaller boxes jitter by as many pixels as one of this size.
_EDGE_TOLERANCE = 0.1  # An edge that has shifted by less than this fraction of the box's size has not moved.
_MIN_FRAMES_AWAY = 2


@dataclass(frozen=True)
class MovedOptions:
    distance: Annotated[float, Gt(0), Le(100)] = 0.5  # In the object's own widths or heights.


@dataclass(slots=True)
class _Movement:
    origin: Box
    distance: float = 0.0
    frames_away: int = 0


class MovedStage:
    Options = MovedOptions
    needs = ("track",)
    precedes = ("visits", "zones", "lines")

    def __init__(self, options: MovedOptions, camera: CameraRules) -> None:
        self._distance, self._rule_for = options.distance, camera.rule_for
        self._movements: dict[int, _Movement] = {}
        # The labels of the confirmed tracks that were let through. They stay so when their label changes.
        self._passed: dict[int, str] = {}

    def reconfigure(self, options: MovedOptions, camera: CameraRules) -> None:
        """A new `must_move` also applies to the tracks that were let through without having moved."""
        self._passed = {
            track_id: label
            for track_id, label in self._passed.items()
            if self._must_move(label) or not camera.rule_for(label).must_move
        }
        self._distance, self._rule_for = options.distance, camera.rule_for

    def process(self, scene: Scene) -> None:
        self._measure(scene)
        still = {
            track.id: movement
            for track in scene.tracks
            if (movement := self._movements[track.id]).frames_away < _MIN_FRAMES_AWAY
            and track.id not in self._passed
            and self._must_move(track.label)
        }
        scene.tracks = [track for track in scene.tracks if track.id not in still]
        self._passed = {track.id: track.label for track in scene.tracks if track.confirmed}
        for sighting in scene.sightings:
            if sighting.track is None:
                # A weak box is left for the threshold to reject, which is the plainer reason.
                if not sighting.weak and self._must_move(sighting.label):
                    scene.reject(sighting, RULE, "it has no track, so it has not been seen to move")
            elif held := still.get(sighting.track.id):
                need = f"{self._distance:g} in {_MIN_FRAMES_AWAY} frames in a row"
                scene.reject(sighting, RULE, f"it has moved {held.distance:.2f} of its size, and must move {need}")

    def _must_move(self, label: str) -> bool:
        return self._rule_for(label).must_move

    def _measure(self, scene: Scene) -> None:
        """Measures every track until it has moved, since its label or the rules may change."""
        predicted = {
            seen.track.id for seen in scene.sightings if seen.track and seen.held and seen.box != seen.track.box
        }
        before, size = self._movements, scene.size
        self._movements = {track.id: before.get(track.id) or _Movement(track.box) for track in scene.tracks}
        for track in scene.tracks:
            movement = self._movements[track.id]
            is_detected = not scene.skipped and track.id not in predicted and track.last_seen >= scene.time
            if is_detected and movement.frames_away < _MIN_FRAMES_AWAY:
                if _is_uncovered(movement.origin, track.box):
                    movement.origin = track.box
                movement.distance = _distance_moved(movement.origin, track.box, size)
                movement.frames_away = movement.frames_away + 1 if movement.distance >= self._distance else 0


def _is_uncovered(was: Box, now: Box) -> bool:
    """Whether the box has grown at just one edge, as when more of the object comes into view."""
    width, height = now[2] - now[0], now[3] - now[1]
    if width * height * (1 - 3 * _EDGE_TOLERANCE) <= (was[2] - was[0]) * (was[3] - was[1]):
        return False
    *others, largest = sorted(abs(now[i] - was[i]) / max((width, height)[i % 2], 1) for i in range(4))
    return largest > 3 * _EDGE_TOLERANCE and others[-1] <= _EDGE_TOLERANCE


def _distance_moved(was: Box, now: Box, size: Size) -> float:
    """In the object's own sizes. Opposite edges must both shift, since a passer-by shifts only one of them."""
    distance, growths, both_edges_moved = 0.0, [], False
    for axis in (0, 1):
        min_side = _MIN_SIZE * size[axis]
        before, after = max(was[axis + 2] - was[axis], min_side), max(now[axis + 2] - now[axis], min_side)
        first, second = now[axis] - was[axis], now[axis + 2] - was[axis + 2]
        shift = min(abs(first), abs(second)) / max(before, after)
        if first * second > 0:
            distance = max(distance, shift)
        both_edges_moved |= shift > _EDGE_TOLERANCE
        growths.append(after / before)
    if both_edges_moved:
        # Straight towards the camera or away from it, the width and the height change together.
        distance = max(distance, min(growths) - 1, 1 / max(growths) - 1)
    return distance
