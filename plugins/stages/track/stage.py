"""Follows objects from frame to frame, and gives each sighting its track."""

import math

from sightd.core import limits
from sightd.core.overlap import iou
from sightd.core.records import Box, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.gaps import GapDetector
from sightd.plugins.stages.track.lifetime import TrackOptions, is_being_confirmed, why_unconfirmed
from sightd.plugins.stages.track.parking import update_templates
from sightd.plugins.stages.track.pixels import Pixels
from sightd.plugins.stages.track.state import TrackState
from sightd.plugins.stages.track.tracker import RULE, Assignments, Tracker

_REPEAT_IOU = 0.3
_RETRIES_AFTER_A_MISS = 2
# Overruling the motion gate costs a token, so that a flickering box cannot keep the detector busy.
_MAX_TOKENS, _TOKENS_PER_FRAME = 12.0, 0.02


class TrackStage:
    Options = TrackOptions

    def __init__(self, options: TrackOptions, camera: CameraRules) -> None:
        self._tracker, self._gaps, self._tokens = Tracker(options, camera), GapDetector(), _MAX_TOKENS
        self._last_boxes: dict[TrackState, Box] = {}  # What a skipped frame repeats. Predictions are left out.

    @property
    def least_score(self) -> float:
        return self._tracker.options.weak_share * self._tracker.camera.lowest_threshold

    def reconfigure(self, options: TrackOptions, camera: CameraRules) -> None:
        self._tracker.reconfigure(options, camera)

    def process(self, scene: Scene) -> None:
        if gap := self._gaps.gap_before(scene.time):
            for track in self._tracker.tracks:
                track.skip_gap(gap)
        if scene.skipped:
            assignments = self._repeat(scene)
        else:
            assignments = self._tracker.update(scene, list(filter(self._is_usable, scene.sightings)))
        may_have_left = scene.skipped and not self._make_missing_templates(scene, assignments)
        self._tracker.end_tracks(scene)
        present = (track for track in self._tracker.tracks if track.is_presumed_present or not track.misses)
        self._last_boxes = {track: assignments[track].box for track in present if track in assignments}
        self._publish(scene, assignments)
        self._request_detection(scene, is_wanted=may_have_left or any(map(_is_in_doubt, self._tracker.tracks)))

    def _is_usable(self, sighting: Sighting) -> bool:
        share, camera = self._tracker.options.weak_share, self._tracker.camera
        return not sighting.weak or sighting.score >= share * camera.threshold_for(sighting.label)

    def _request_detection(self, scene: Scene, *, is_wanted: bool) -> None:
        self._tokens = min(self._tokens + _TOKENS_PER_FRAME, _MAX_TOKENS)
        # Frames that lead to a confirmation are free, however many the options call for.
        if is_wanted and any(map(is_being_confirmed, self._tracker.tracks)):
            scene.look_again = True
        elif is_wanted and self._tokens >= 1:
            scene.look_again = True
            # Where something moves, the detector runs anyway.
            self._tokens -= not scene.motion

    def _repeat(self, scene: Scene) -> Assignments:
        assignments: Assignments = {}
        # Of two labels on the very same box, the better one had the track.
        free = {seen.box: seen for seen in sorted(scene.sightings, key=lambda seen: (not seen.weak, seen.score))}
        same = [free.pop(box, None) for box in self._last_boxes.values()]
        for (track, box), sighting in zip(self._last_boxes.items(), same, strict=True):
            if not track.misses:
                track.skip_frame(scene.time)
                sighting = sighting or _take_nearest(free, box)
            elif not track.is_trusted(scene.time):
                continue
            assignments[track] = sighting or track.held_sighting(box)
        return assignments

    def _make_missing_templates(self, scene: Scene, assignments: Assignments) -> bool:
        """Returns False if a spot looks like bare ground: an object too faint for the motion gate may have left."""
        parked = (track for track in assignments if not track.misses and track.spot.is_parked)
        if not (missing := [track for track in parked if not track.spot.template]):
            return True
        pixels, background = Pixels(scene.frame), self._tracker.background
        occupied = [track for track in missing if not background.shows_through(track.spot.box, pixels)]
        update_templates(occupied, pixels, scene.time, background)
        return len(occupied) == len(missing)

    def _publish(self, scene: Scene, assignments: Assignments) -> None:
        room = limits.MAX_DETECTIONS - sum(not sighting.weak for sighting in scene.sightings)
        detected, scene.tracks = set(scene.sightings), []
        for track in self._tracker.tracks:
            sighting = assignments.get(track)
            if sighting and (sighting.weak or sighting.held):
                room -= 1
                sighting = sighting if room >= 0 and track.excluded_since is None else None
            if sighting:
                track.last_seen = scene.time
            elif track.last_seen == scene.time:
                # Two frames may have the same time, and later stages tell a hidden track by its `last_seen`.
                track.last_seen = math.nextafter(scene.time, -math.inf)
            scene.tracks.append(record := track.record())
            if sighting and sighting not in detected:
                scene.sightings.append(sighting)
                is_still = track.is_presumed_present or scene.skipped
                why = "its place is unchanged" if is_still else "this is where it was heading"
                scene.remark(RULE, f"the detector missed track {track.id}, but {why}", sighting)
            if sighting and not track.confirmed:
                scene.remark(RULE, why_unconfirmed(track, self._tracker.options), sighting)
            if sighting:
                self._attach(scene, sighting, record)

    def _attach(self, scene: Scene, sighting: Sighting, track: Track) -> None:
        sighting.track = track
        if sighting.weak:
            scene.remark(RULE, f"its score {sighting.score:.3f} is weak, but it continues track {track.id}", sighting)
        if sighting.label != track.label and (track.confirmed or sighting.weak):
            reason = f"the detector says {sighting.label}, but track {track.id} votes {track.label}"
            scene.remark(RULE, reason, sighting)
            sighting.label, sighting.class_id = track.label, track.class_id
            sighting.weak |= sighting.score < self._tracker.camera.threshold_for(track.label)
        if sighting.weak:
            sighting.weak, sighting.held, sighting.score = False, True, track.score


def _is_in_doubt(track: TrackState) -> bool:
    is_just_missed = 0 < track.misses <= _RETRIES_AFTER_A_MISS and not track.is_presumed_present
    return not track.confirmed or is_just_missed or track.excluded_since is not None


def _take_nearest(free: dict[Box, Sighting], box: Box) -> Sighting | None:
    """An earlier stage may repeat a box slightly differently on a skipped frame."""
    nearest = max((other for other in free if not free[other].weak), key=lambda other: iou(other, box), default=None)
    return free.pop(nearest) if nearest and iou(nearest, box) >= _REPEAT_IOU else None
