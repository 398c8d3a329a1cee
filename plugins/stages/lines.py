"""Makes an event for each crossing of a line."""

from dataclasses import dataclass, field
from typing import Annotated

from annotated_types import Ge, Le

from sightd.core.labels import is_among
from sightd.core.records import Size, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages import moved
from sightd.plugins.stages.regions.anchor import JITTER, AnchorEstimator
from sightd.plugins.stages.regions.crossing import MIN_TRAVEL, CrossingState, Tripwire

# A track that is lost just past a line will not get any farther, so after this long it counts without the margin.
_LOST_SECONDS = 1.0
_HELD_BACK_SECONDS = 10.0  # How long to remember a track that `moved` holds back, since its end is not reported.


@dataclass(frozen=True)
class LinesOptions:
    margin: Annotated[float, Ge(0), Le(0.25)] = 0.01


@dataclass(slots=True)
class _TrackLineState:
    track: Track
    anchor: AnchorEstimator
    crossings: dict[str, CrossingState]
    is_held_back: bool = False
    # Crossings that wait for the track to be confirmed: the line's name, and the side that the track went to.
    pending: list[tuple[str, int]] = field(default_factory=list)


class LinesStage:
    Options = LinesOptions
    needs = ("track",)

    def __init__(self, options: LinesOptions, camera: CameraRules) -> None:
        self._states: dict[int, _TrackLineState] = {}
        self._wires: dict[str, Tripwire] = {}
        self.reconfigure(options, camera)

    def reconfigure(self, options: LinesOptions, camera: CameraRules) -> None:
        """A line that has moved forgets which side each track was on, so the move itself is not a crossing."""
        self._margin, old = options.margin, self._wires
        self._wires = {name: Tripwire(name, line) for name, line in camera.lines.items()}
        unmoved = {name for name, wire in self._wires.items() if name in old and wire.shape == old[name].shape}
        if not self._wires:
            self._states.clear()
        for state in self._states.values():
            state.crossings = self._new_crossings() | {name: state.crossings[name] for name in unmoved}
            state.pending = [(name, side) for name, side in state.pending if name in unmoved]

    def process(self, scene: Scene) -> None:
        if not self._wires:
            return
        before, self._states, size = self._states, {}, scene.size
        if scene.new_view:
            self._forget_sides(before, scene)
        # An object may pass a line before it has gone far enough for `must_move`.
        for rejection in scene.rejected:
            if rejection.rule == moved.RULE and rejection.sighting and (track := rejection.sighting.track):
                self._update(before.pop(track.id, None), track, scene.time, size).is_held_back = True
        for state in [self._update(before.pop(track.id, None), track, scene.time, size) for track in scene.tracks]:
            state.is_held_back = False
            for crossing in state.crossings.values():
                if crossing.beyond > 0:
                    self._check_crossing(scene, state, crossing)
            self._report_pending(scene, state)
        for state in before.values():
            if not state.is_held_back:
                for crossing in state.crossings.values():
                    if crossing.has_travelled(MIN_TRAVEL / 2):
                        _cross(scene, state, crossing)
                self._report_pending(scene, state)
            elif scene.time - state.track.last_seen <= _HELD_BACK_SECONDS:
                self._states[state.track.id] = state

    def _new_crossings(self) -> dict[str, CrossingState]:
        return {name: CrossingState(wire) for name, wire in self._wires.items()}

    def _forget_sides(self, states: dict[int, _TrackLineState], scene: Scene) -> None:
        """A track that ends at this frame keeps its sides, since it may have crossed before the view changed."""
        live = {track.id for track in scene.tracks}
        for track_id, state in states.items():
            if state.is_held_back or track_id in live:
                state.crossings = self._new_crossings()

    def _update(self, state: _TrackLineState | None, track: Track, time: float, size: Size) -> _TrackLineState:
        is_seen = state is None or track.last_seen >= time
        state = state or _TrackLineState(track, AnchorEstimator(track), self._new_crossings())
        self._states[track.id] = state
        state.track = track
        if is_seen:
            state.anchor.update(track, size)
            for crossing in state.crossings.values():
                crossing.step(state.anchor.points[crossing.wire.anchor])
        return state

    def _check_crossing(self, scene: Scene, state: _TrackLineState, crossing: CrossingState) -> None:
        wire, anchor, track = crossing.wire, state.anchor, state.track
        across = abs(wire.normal[0]) * anchor.width + abs(wire.normal[1]) * anchor.height
        crossing.margin = max(self._margin, JITTER * across)
        needed, unseen = crossing.needed, scene.time - track.last_seen
        if crossing.beyond >= needed or (unseen >= _LOST_SECONDS and crossing.has_travelled(MIN_TRAVEL)):
            _cross(scene, state, crossing)
        elif not unseen and not crossing.overshoot:
            _remark(scene, track, f"is {crossing.beyond:.3f} past line {wire.name}, and counts from {needed:.3f}")

    def _report_pending(self, scene: Scene, state: _TrackLineState) -> None:
        track = state.track
        for name, side in state.pending:
            wire = self._wires[name]
            if not track.confirmed:
                _remark(scene, track, f"crossed line {name}, but is not confirmed")
            elif not is_among(track.label, wire.labels):
                _remark(scene, track, f"crossed line {name}, whose labels do not include {track.label}")
            elif (direction := wire.directions[side]) is None:
                _remark(scene, track, f"crossed line {name}, which counts only the other way")
            else:
                scene.events.note("line", track, line=name, direction=direction)
        if track.confirmed:
            state.pending.clear()


def _cross(scene: Scene, state: _TrackLineState, crossing: CrossingState) -> None:
    crossing.change_side()
    if crossing.overshoot:
        _remark(scene, state.track, f"passed {crossing.overshoot:.3f} beyond the end of line {crossing.wire.name}")
    elif (back := (crossing.wire.name, -crossing.side)) in state.pending:
        # A parked thing's box may wander over a line for hours before its track is confirmed.
        state.pending.remove(back)
    else:
        state.pending.append((crossing.wire.name, crossing.side))


def _remark(scene: Scene, track: Track, text: str) -> None:
    sighting = next((seen for seen in scene.sightings if seen.track and seen.track.id == track.id), None)
    scene.remark("lines", f"track {track.id} {text}", sighting)
