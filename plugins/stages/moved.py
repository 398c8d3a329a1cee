"""Holds back the objects of a label with `must_move` until they have moved."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt, Le

from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene
from sightd.plugins.stages.movement import Movement

RULE = "must_move"


@dataclass(frozen=True)
class MovedOptions:
    distance: Annotated[float, Gt(0), Le(100)] = 0.5  # In the object's own widths or heights.


class MovedStage:
    Options = MovedOptions
    needs = ("track",)
    precedes = ("visits", "zones", "lines")

    def __init__(self, options: MovedOptions, camera: CameraRules) -> None:
        self._distance, self._rule_for = options.distance, camera.rule_for
        self._movements: dict[int, Movement] = {}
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
            if (movement := self._movements[track.id]).furthest < self._distance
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
                need = f"{self._distance:g} in 2 frames in a row"
                scene.reject(sighting, RULE, f"it has moved {held.distance:.2f} of its size, and must move {need}")

    def _must_move(self, label: str) -> bool:
        return self._rule_for(label).must_move

    def _measure(self, scene: Scene) -> None:
        """Measures every track until it has moved, since its label or the rules may change."""
        predicted = {
            seen.track.id for seen in scene.sightings if seen.track and seen.held and seen.box != seen.track.box
        }
        before, size = self._movements, scene.size
        self._movements = {track.id: before.get(track.id) or Movement(track.box) for track in scene.tracks}
        for track in scene.tracks:
            movement = self._movements[track.id]
            is_detected = not scene.skipped and track.id not in predicted and track.last_seen >= scene.time
            if is_detected and movement.furthest < self._distance:
                movement.update(track.box, size)
