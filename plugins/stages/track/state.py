"""All that is known of one tracked object."""

import numpy as np

from sightd.core.overlap import Numbers, iou, table
from sightd.core.records import Box, Floats, Size, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.stages.filter import BoxLimits
from sightd.plugins.stages.track.appearance import Pixels
from sightd.plugins.stages.track.kalman import KalmanFilter, Prediction
from sightd.plugins.stages.track.stationary import StationaryState
from sightd.plugins.stages.track.vote import Vote

# How long it may go with no box over the threshold, while there are lesser signs of it.
_TRUST_AT_REST, _TRUST_IN_MOTION = 2.0, 60.0
_TRUST_PER_SECOND_STOOD, _MAX_TRUST = 20.0, 86_400.0
_CLEAR_MARGIN = 0.3
"""Of the way from the threshold to a score of 1."""
TRAVELLED_IOU = 0.4
_LOOK_SECONDS, _FASTEST_LEARNING = 5.0, 0.3


class TrackState:
    def __init__(self, number: int, first: Sighting, look: Floats, time: float, frame: Size, *, came: bool) -> None:
        self.id, self.box, self.score = number, first.box, first.score
        self.first_seen = self.last_seen = self.last_strong = time
        self.last_sign = time
        """When it was last detected or excused. Patience runs from here."""
        self.hits = self.strong_hits = 1
        self.misses = 0
        """Looks in a row that did not detect it."""
        self.confirmed = False
        self.came = came
        """Its place was known, and looked otherwise before its first box."""
        self.is_fixture = False
        """It would be confirmed, but the same thing has arrived in this place before."""
        self.has_travelled = self._has_scored_well = False
        self.excused = False
        """It is missed, but its place is unchanged, or is covered by another object or by the dark."""
        self.leaving = False
        """It is missed, and should by now be across the frame's border."""
        self.excluded_since: float | None = None
        """The time of a reload whose rules it has not met since."""
        self.look = look
        self.motion, self.stand, self.vote = (
            KalmanFilter(first.box, time, frame),
            StationaryState(first.box, time),
            Vote(first),
        )
        self._first_box, self._was_strong = first.box, True

    def track(self) -> Track:
        vote = self.vote
        return Track(
            self.id, vote.label, vote.class_id, self.score, self.box, self.first_seen, self.last_seen, self.confirmed
        )

    def held_sighting(self, box: Box) -> Sighting:
        return Sighting(self.vote.label, self.vote.class_id, self.score, box, held=True)

    @property
    def is_credible(self) -> bool:
        """A shrub that passes for a person neither moves nor scores well."""
        return self._has_scored_well or self.has_travelled

    def meets(self, camera: CameraRules, size: Size) -> bool:
        """Whether its label, score and last box pass the camera's rules."""
        label = self.vote.label
        if (camera.labels and label not in camera.labels) or self.score < camera.threshold_for(label) - 1e-7:
            return False
        return BoxLimits(camera.rule_for(label)).violation(self.box, size) is None

    def would_travel_to(self, box: Box, pixels: Pixels) -> bool:
        return iou(self._first_box, box) < TRAVELLED_IOU and not self.stand.is_visible_part(box, pixels)

    def is_trusted(self, time: float) -> bool:
        """Whether less than a box over the threshold can still show that it is there."""
        if time - self.last_strong <= _TRUST_AT_REST:
            return True
        earned = min(_TRUST_PER_SECOND_STOOD * self.stand.seconds, _MAX_TRUST)
        stopped = min(max(self.stand.since, self.last_strong), self.last_strong + _TRUST_IN_MOTION)
        return time - stopped <= _TRUST_AT_REST + earned

    def see(self, sighting: Sighting, forecast: Prediction, time: float, pixels: Pixels) -> None:
        self.box, self.last_sign, self.misses = sighting.box, time, 0
        self.excused = self.leaving = False
        self.hits += 1
        self.strong_hits += not sighting.weak
        self.has_travelled = self.has_travelled or self.would_travel_to(sighting.box, pixels)
        self.motion.correct(forecast, sighting.box, time)
        self.stand.see(sighting.box, time, pixels, self._detected_seconds(time, strong=not sighting.weak))

    def stay(self, time: float) -> None:
        """On a skipped frame, which shows that nothing has moved but not that the detector was right."""
        self.last_sign = time
        self.motion.rest(time)
        self.stand.stay(time, self._detected_seconds(time, strong=self._was_strong))

    def skip_gap(self, seconds: float) -> None:
        """Leaves time without frames out of every wait. The Kalman filter keeps it, since the object moved on."""
        self.last_strong += seconds
        self.last_sign += seconds
        if self.excluded_since is not None:
            self.excluded_since += seconds
        self.stand.skip_gap(seconds)

    def miss(self) -> None:
        self.misses += 1
        self.excused = self.leaving = self._was_strong = False

    def count(self, sightings: list[Sighting], camera: CameraRules) -> None:
        """Takes the labels and scores of its boxes, best first. A weak box has no vote."""
        if sightings[0].weak:
            return
        self.vote.count([it for it in sightings if not it.weak], announced=self.confirmed)
        best, threshold = sightings[0], camera.threshold_for(self.vote.label)
        if best.label == self.vote.label or best.score >= threshold:
            self.score = best.score
        self._has_scored_well |= scores_well(self.score, threshold)

    def _detected_seconds(self, time: float, *, strong: bool) -> float:
        seconds = time - self.last_strong if strong and self._was_strong else 0.0
        self._was_strong, self.last_strong = strong, time if strong else self.last_strong
        return seconds


def scores_well(score: float, threshold: float) -> bool:
    return score >= threshold + _CLEAR_MARGIN * (1 - threshold)


def learn_looks(targets: list[TrackState], looks: Floats, clear_shares: Numbers, time: float) -> None:
    """Hardly at all from a box that another lies over, as its colours may be the other's."""
    elapsed, hits = table([(time - it.last_seen, it.hits) for it in targets], 2).T
    rates = np.maximum(np.minimum(elapsed / _LOOK_SECONDS, _FASTEST_LEARNING), 1 / hits) * clear_shares**3
    known = np.array([it.look for it in targets])
    known += rates.astype(np.float32)[:, None] * (looks - known)
    for target, look in zip(targets, known, strict=True):
        target.look = look
