"""Holds back the objects of a label with `must_move` until they have moved."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from sightd.core.records import Box, Size, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene

RULE = "must_move"
_MIN_SIZE = 0.02
"""Of the frame. A box that is smaller jitters by as many pixels as one of this size."""
_SAME = 0.1
"""Of a box's size. An edge that is this near to where it was has stayed."""
_SIGHTINGS_AWAY = 2


@dataclass(frozen=True)
class MovedOptions:
    distance: Annotated[float, Gt(0), Le(100)] = 0.5
    """In the object's own widths or heights."""


@dataclass(slots=True)
class _Rest:
    box: Box
    travel: float = 0.0
    sightings_away: int = 0


class MovedStage:
    Options = MovedOptions
    needs = ("track",)
    precedes = ("visits", "zones", "lines")

    def __init__(self, options: MovedOptions, camera: CameraRules) -> None:
        self._distance, self._rule_for = options.distance, camera.rule_for
        self._has_work = any(rule.must_move for rule in (camera.other_labels, *camera.label_rules.values()))
        self._rests: dict[int, _Rest | None] = {}
        """None for a track that has moved, or that has arrived under a label that need not."""

    def process(self, scene: Scene) -> None:
        if not self._has_work:
            return
        guessed = {it.track.id for it in scene.sightings if it.track and it.held and it.box != it.track.box}
        # Tracks of every label are watched, since a label can change.
        self._rests = {it.id: self._rest_of(it, scene, is_guessed=it.id in guessed) for it in scene.tracks}
        still = {it.id: rest for it in scene.tracks if (rest := self._rests[it.id]) and self._must_move(it.label)}
        scene.tracks = [track for track in scene.tracks if track.id not in still]
        self._rests |= {track.id: None for track in scene.tracks if track.confirmed}
        for sighting in scene.sightings:
            if sighting.track is None:
                # A weak one is left for the threshold, which is the plainer reason.
                if not sighting.weak and self._must_move(sighting.label):
                    scene.reject(sighting, RULE, "it has no track, so it has not been seen to move")
            elif rest := still.get(sighting.track.id):
                need = f"{self._distance:g} in {_SIGHTINGS_AWAY} frames in a row"
                scene.reject(sighting, RULE, f"it has moved {rest.travel:.2f} of its size, and must move {need}")

    def _must_move(self, label: str) -> bool:
        return self._rule_for(label).must_move

    def _rest_of(self, track: Track, scene: Scene, *, is_guessed: bool) -> _Rest | None:
        if track.id not in self._rests:
            return _Rest(track.box)
        rest = self._rests[track.id]
        if rest is None or scene.skipped or is_guessed or track.last_seen < scene.time:
            return rest
        if _is_uncovered(rest.box, track.box):
            rest.box = track.box
        rest.travel = _travel(rest.box, track.box, scene.size)
        rest.sightings_away = rest.sightings_away + 1 if rest.travel >= self._distance else 0
        return None if rest.sightings_away >= _SIGHTINGS_AWAY else rest


def _is_uncovered(was: Box, now: Box) -> bool:
    """Whether the box has grown at just one edge, as when more of the object comes to light."""
    width, height = now[2] - now[0], now[3] - now[1]
    if width * height * (1 - 3 * _SAME) <= (was[2] - was[0]) * (was[3] - was[1]):
        return False
    *others, most = sorted(abs(now[i] - was[i]) / max((width, height)[i % 2], 1) for i in range(4))
    return most > 3 * _SAME and others[-1] <= _SAME


def _travel(was: Box, now: Box, size: Size) -> float:
    """In its own sizes. What passes before an object moves one edge of its box, but never the opposite one too."""
    travel, growths, both_edges_moved = 0.0, [], False
    for axis in (0, 1):
        least = _MIN_SIZE * size[axis]
        before, after = max(was[axis + 2] - was[axis], least), max(now[axis + 2] - now[axis], least)
        first, second = now[axis] - was[axis], now[axis + 2] - was[axis + 2]
        shift = min(abs(first), abs(second)) / max(before, after)
        if first * second > 0:
            travel = max(travel, shift)
        both_edges_moved |= shift > _SAME
        growths.append(after / before)
    if both_edges_moved:
        # Straight towards the camera or away from it, the width and the height change together.
        travel = max(travel, min(growths) - 1, 1 / max(growths) - 1)
    return travel
