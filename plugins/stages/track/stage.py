"""Follows objects from frame to frame, and gives each sighting its track."""

import math

from sightd.core import limits
from sightd.core.overlap import iou
from sightd.core.records import Box, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Scene, Sighting
from sightd.plugins.stages.gaps import GapDetector
from sightd.plugins.stages.track.appearance import Pixels
from sightd.plugins.stages.track.budget import LookBudget
from sightd.plugins.stages.track.lifetime import is_on_course, why_unconfirmed
from sightd.plugins.stages.track.options import TrackOptions
from sightd.plugins.stages.track.parking import remember_places
from sightd.plugins.stages.track.state import TrackState
from sightd.plugins.stages.track.tracker import RULE, Assignments, Tracker

_REPEAT_IOU = 0.3
_LOOKS_AFTER_A_MISS = 2


class TrackStage:
    Options = TrackOptions

    def __init__(self, options: TrackOptions, camera: CameraRules) -> None:
        self._tracker, self._budget, self._gaps = Tracker(options, camera), LookBudget(), GapDetector()
        self._standing: dict[TrackState, Box] = {}
        """What the last real look showed, less the forecasts."""
        self.reconfigure(options, camera)

    def reconfigure(self, options: TrackOptions, camera: CameraRules) -> None:
        self._options, self._camera = options, camera
        self.least_score = options.weak_share * camera.lowest_threshold
        self._tracker.reconfigure(options, camera)

    def process(self, scene: Scene) -> None:
        if gap := self._gaps.gap_before(scene.time):
            for target in self._tracker.targets:
                target.skip_gap(gap)
        is_doubtful = False
        if scene.skipped:
            claims = self._repeat(scene)
            is_doubtful = not self._remember_new_places(scene, claims)
        else:
            claims = self._tracker.look(scene, [it for it in scene.sightings if not it.weak or self._is_usable(it)])
        self._tracker.forget(scene)
        targets = self._tracker.targets
        self._standing = {it: claims[it].box for it in targets if it in claims and (it.excused or not it.misses)}
        self._publish(scene, claims)
        wanted = any(not it.confirmed or (0 < it.misses <= _LOOKS_AFTER_A_MISS and not it.excused) for it in targets)
        wanted |= any(it.excluded_since is not None for it in targets)
        # Looks that lead to a confirmation are free, however many the options call for.
        is_free = wanted and any(map(is_on_course, targets))
        scene.look_again |= is_free
        self._budget.ask(scene, wanted=(wanted or is_doubtful) and not is_free)

    def _is_usable(self, weak: Sighting) -> bool:
        return weak.score >= self._options.weak_share * self._camera.threshold_for(weak.label)

    def _repeat(self, scene: Scene) -> Assignments:
        claims: Assignments = {}
        # Of two labels on the very same box, the better one had the track.
        free = {it.box: it for it in sorted(scene.sightings, key=lambda it: (not it.weak, it.score))}
        same = [free.pop(box, None) for box in self._standing.values()]
        for (target, box), sighting in zip(self._standing.items(), same, strict=True):
            if not target.misses:
                target.stay(scene.time)
                sighting = sighting or _take_nearest(free, box)
            elif not target.is_trusted(scene.time):
                continue
            claims[target] = sighting or target.held_sighting(box)
        return claims

    def _remember_new_places(self, scene: Scene, claims: Assignments) -> bool:
        """False if one looks like bare ground: an object that is too faint for the gate may have gone since."""
        if not (unknown := [it for it in claims if not it.misses and it.stand.settled and not it.stand.place]):
            return True
        pixels, scenery = Pixels(scene.frame), self._tracker.scenery
        filled = [it for it in unknown if not scenery.shows_through(it.stand.box, pixels)]
        remember_places(filled, pixels, scene.time, scenery)
        return len(filled) == len(unknown)

    def _publish(self, scene: Scene, claims: Assignments) -> None:
        room = limits.MAX_DETECTIONS - sum(not it.weak for it in scene.sightings)
        present = set(scene.sightings)
        scene.tracks = []
        for target in self._tracker.targets:
            sighting = claims.get(target)
            if sighting and (sighting.weak or sighting.held):
                room -= 1
                sighting = sighting if room >= 0 and target.excluded_since is None else None
            if sighting:
                target.last_seen = scene.time
            elif target.last_seen == scene.time:
                # Two frames may have the same time, and later stages tell a hidden track by this.
                target.last_seen = math.nextafter(scene.time, -math.inf)
            scene.tracks.append(track := target.track())
            if sighting:
                if sighting not in present:
                    scene.sightings.append(sighting)
                    why = (
                        "its place is unchanged" if target.excused or scene.skipped else "this is where it was heading"
                    )
                    scene.remark(RULE, f"the detector missed track {track.id}, but {why}", sighting)
                if not track.confirmed:
                    scene.remark(RULE, why_unconfirmed(target, self._options), sighting)
                self._attach(scene, sighting, track)

    def _attach(self, scene: Scene, sighting: Sighting, track: Track) -> None:
        sighting.track = track
        if sighting.weak:
            scene.remark(RULE, f"its score {sighting.score:.3f} is weak, but it continues track {track.id}", sighting)
        if sighting.label != track.label and (track.confirmed or sighting.weak):
            scene.remark(
                RULE, f"the detector says {sighting.label}, but track {track.id} votes {track.label}", sighting
            )
            sighting.label, sighting.class_id = track.label, track.class_id
            sighting.weak |= sighting.score < self._camera.threshold_for(track.label)
        if sighting.weak:
            sighting.weak, sighting.held, sighting.score = False, True, track.score


def _take_nearest(free: dict[Box, Sighting], box: Box) -> Sighting | None:
    """For when an earlier stage repeats a box not quite as it first gave it."""
    nearest = max((it for it in free if not free[it].weak), key=lambda it: iou(it, box), default=None)
    return free.pop(nearest) if nearest and iou(nearest, box) >= _REPEAT_IOU else None
