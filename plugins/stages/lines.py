"""An event for each crossing of a line."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.geometry import anchor_of
from sightd.core.records import Size, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages import moved
from sightd.plugins.stages.regions.anchor import JITTER, AnchorEstimator
from sightd.plugins.stages.regions.crossing import SWING, CrossingState, Tripwire
from sightd.plugins.stages.regions.stitching import TrackStitcher

_LOST_SECONDS = 1.0
"""An object that has been out of sight for this long will not be seen to go any farther."""
_HELD_BACK_SECONDS = 10.0
"""How long a track is remembered that `moved` holds back, since nothing tells when such a one goes."""
_MAX_UNTOLD = 64


@dataclass(frozen=True)
class LinesOptions:
    margin: Annotated[float, Ge(0), Le(0.25)] = 0.01


@dataclass(slots=True)
class _TrackLineState:
    trail: TrackStitcher
    footing: AnchorEstimator
    approaches: list[CrossingState]
    held_back: bool = False
    is_new: bool = True
    untold: list[tuple[Tripwire, int]] = field(default_factory=list)
    """Crossings that wait for the track to be confirmed, each with the side that it went to."""


class LinesStage:
    Options = LinesOptions
    needs = ("track",)

    def __init__(self, options: LinesOptions, camera: CameraRules) -> None:
        self._margin = options.margin
        self._wires = [Tripwire(name, line) for name, line in camera.lines.items()]
        self._anchors = tuple({wire.anchor for wire in self._wires})
        self._walkers: dict[int, _TrackLineState] = {}

    def process(self, scene: Scene) -> None:
        if not self._wires:
            return
        before, self._walkers, size = self._walkers, {}, scene.size
        if scene.new_view:
            self._forget_sides(before, scene)
        # An object may pass a line before it has gone far enough for `must_move`.
        for rejection in scene.rejected:
            if rejection.rule == moved.RULE and rejection.sighting and (track := rejection.sighting.track):
                self._follow(before.pop(track.id, None), track, scene.time, size).held_back = True
        for walker in [self._follow(before.pop(it.id, None), it, scene.time, size) for it in scene.tracks]:
            walker.held_back = False
            if walker.is_new and walker.trail.last.confirmed:
                walker.is_new = False
                self._take_over(scene, walker)
            for approach in walker.approaches:
                if approach.beyond > 0:
                    self._judge(scene, walker, approach)
            if walker.untold:
                _tell(scene, walker)
        for walker in before.values():
            if not walker.held_back:
                for approach in walker.approaches:
                    if approach.has_swung(SWING / 2):
                        _cross(scene, walker, approach)
                _tell(scene, walker)
            elif scene.time - walker.trail.last.last_seen <= _HELD_BACK_SECONDS:
                self._walkers[walker.trail.last.id] = walker

    def _forget_sides(self, walkers: dict[int, _TrackLineState], scene: Scene) -> None:
        """A track that ends here keeps its side, as it may be owed a crossing from before."""
        going_on = {it.id for it in scene.tracks}
        for number, walker in walkers.items():
            if walker.held_back or number in going_on:
                walker.approaches = [CrossingState(wire) for wire in self._wires]

    def _follow(self, walker: _TrackLineState | None, track: Track, time: float, size: Size) -> _TrackLineState:
        is_news = walker is None or track.last_seen >= time
        walker = walker or _TrackLineState(
            TrackStitcher(track), AnchorEstimator(track, size), [CrossingState(wire) for wire in self._wires]
        )
        self._walkers[track.id] = walker
        walker.trail.extend(track)
        if is_news:
            walker.footing.follow(track, size, self._anchors)
            for approach in walker.approaches:
                approach.step(walker.footing.points[approach.wire.anchor])
        return walker

    def _take_over(self, scene: Scene, walker: _TrackLineState) -> None:
        """From a lost track that this one continues, each line that lies in the break between the two."""
        hidden = (it for it in self._walkers.values() if it.trail.last.last_seen < scene.time)
        lost = min(hidden, key=lambda it: it.trail.gap_to(walker.trail), default=None)
        if lost is None or lost.trail.gap_to(walker.trail) == math.inf:
            return
        for number, (theirs, own) in enumerate(zip(lost.approaches, walker.approaches, strict=True)):
            wire = own.wire
            start = anchor_of(walker.trail.first.box, wire.anchor, scene.size)
            if theirs.side * wire.distance(start) < 0 and theirs.side == -own.side:
                theirs.step(start)
                theirs.step(own.point)
                # Should the lost track be found again, it starts afresh and is not counted a second time.
                walker.approaches[number], lost.approaches[number] = theirs, CrossingState(wire)
                _remark(scene, walker.trail.last, f"continues track {lost.trail.last.id} across line {wire.name}")

    def _judge(self, scene: Scene, walker: _TrackLineState, approach: CrossingState) -> None:
        wire, footing, track = approach.wire, walker.footing, walker.trail.last
        across = abs(wire.normal[0]) * footing.width + abs(wire.normal[1]) * footing.height
        approach.margin = max(self._margin, JITTER * across)
        needed, unseen = approach.needed, scene.time - track.last_seen
        if approach.beyond >= needed or (unseen >= _LOST_SECONDS and approach.has_swung(SWING)):
            _cross(scene, walker, approach)
        elif not unseen and not approach.overshoot:
            _remark(scene, track, f"is {approach.beyond:.3f} past line {wire.name}, and counts from {needed:.3f}")


def _cross(scene: Scene, walker: _TrackLineState, approach: CrossingState) -> None:
    approach.change_side()
    if approach.overshoot:
        _remark(
            scene, walker.trail.last, f"passed {approach.overshoot:.3f} beyond the end of line {approach.wire.name}"
        )
    elif len(walker.untold) < _MAX_UNTOLD or walker.trail.last.confirmed:
        walker.untold.append((approach.wire, approach.side))


def _tell(scene: Scene, walker: _TrackLineState) -> None:
    track = walker.trail.last
    for wire, side in walker.untold:
        if not track.confirmed:
            _remark(scene, track, f"crossed line {wire.name}, but is not confirmed")
        elif wire.labels and track.label not in wire.labels:
            _remark(scene, track, f"crossed line {wire.name}, whose labels do not include {track.label}")
        else:
            scene.events.note("line", track, line=wire.name, direction=wire.words[side])
    if track.confirmed:
        walker.untold.clear()


def _remark(scene: Scene, track: Track, what: str) -> None:
    sighting = next((it for it in scene.sightings if it.track and it.track.id == track.id), None)
    scene.remark("lines", f"track {track.id} {what}", sighting)
