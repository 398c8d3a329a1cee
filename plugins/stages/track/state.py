"""Everything that the tracker knows about one object."""

import numpy as np

from sightd.core.overlap import Numbers, iou, table
from sightd.core.records import Box, Floats, Size, Track
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.stages.filter import BoxLimits
from sightd.plugins.stages.track.kalman import KalmanFilter, Prediction
from sightd.plugins.stages.track.pixels import Pixels
from sightd.plugins.stages.track.stationary import StationaryState

# Weak boxes or unchanged pixels can keep a track for this many seconds without a box over the threshold.
_TRUST_AT_REST, _TRUST_IN_MOTION = 2.0, 60.0
_TRUST_PER_STATIONARY_SECOND, _MAX_TRUST = 20.0, 86_400.0
_GOOD_SCORE_MARGIN = 0.3
MOVED_IOU = 0.4
_APPEARANCE_SECONDS, _MAX_LEARNING_RATE = 5.0, 0.3
# Votes fade, so that a first view from afar does not decide the label for ever.
_VOTE_DECAY, _LEAD_TO_RELABEL = 0.98, 1.5


class TrackState:
    def __init__(self, track_id: int, first: Sighting, appearance: Floats, time: float, frame: Size) -> None:
        self.id, self.box, self.score, self.appearance = track_id, first.box, first.score, appearance
        self.label, self.class_id, self._votes = first.label, first.class_id, {first.label: 0.0}
        self.first_seen = self.last_seen = self.last_strong = time
        self.last_evidence = time  # When it was last detected or presumed present. Patience runs from here.
        self.hits = self.strong_hits = 1
        self.misses = 0  # In a row, not counting skipped frames.
        self.confirmed = self.has_moved = self._has_scored_well = False
        self.was_seen_entering = False  # The background showed something else here before its first box.
        self.is_false_positive = False  # It is not confirmed, because the same thing was announced here before.
        self.is_presumed_present = False  # It is missed, but its spot is unchanged, covered or dark.
        self.is_leaving = False  # It is missed, and predicted to be across the frame's border.
        self.excluded_since: float | None = None  # The time of a reload whose rules it has not met since.
        self.kalman, self.spot = KalmanFilter(first.box, time, frame), StationaryState(first.box, time)
        self._first_box, self._was_strong = first.box, True

    def record(self) -> Track:
        times = self.first_seen, self.last_seen
        return Track(self.id, self.label, self.class_id, self.score, self.box, *times, self.confirmed)

    def held_sighting(self, box: Box) -> Sighting:
        return Sighting(self.label, self.class_id, self.score, box, held=True)

    @property
    def is_credible(self) -> bool:
        """A shrub that passes for a person neither moves nor scores well, so such a track gets no held boxes."""
        return self._has_scored_well or self.has_moved

    def meets(self, camera: CameraRules, size: Size) -> bool:
        """Whether its label, score and last box pass the camera's rules."""
        if (camera.labels and self.label not in camera.labels) or self.score < camera.threshold_for(self.label) - 1e-7:
            return False
        return BoxLimits(camera.rule_for(self.label)).violation(self.box, size) is None

    def is_movement(self, box: Box, pixels: Pixels) -> bool:
        return iou(self._first_box, box) < MOVED_IOU and not self.spot.is_visible_part(box, pixels)

    def is_trusted(self, time: float) -> bool:
        """Whether weak boxes or unchanged pixels can still keep it. The longer it has stood, the longer they can."""
        if time - self.last_strong <= _TRUST_AT_REST:
            return True
        earned = min(_TRUST_PER_STATIONARY_SECOND * self.spot.seconds, _MAX_TRUST)
        stopped = min(max(self.spot.since, self.last_strong), self.last_strong + _TRUST_IN_MOTION)
        return time - stopped <= _TRUST_AT_REST + earned

    def update(self, sighting: Sighting, prediction: Prediction, time: float, pixels: Pixels) -> None:
        self.box, self.last_evidence, self.misses = sighting.box, time, 0
        self.is_presumed_present = self.is_leaving = False
        self.hits += 1
        self.strong_hits += not sighting.weak
        self.has_moved = self.has_moved or self.is_movement(sighting.box, pixels)
        self.kalman.correct(prediction, sighting.box, time)
        self.spot.update(sighting.box, time, pixels, self._detected_seconds(time, strong=not sighting.weak))

    def skip_frame(self, time: float) -> None:
        """A skipped frame shows that nothing has moved, but not that the detector was right, so it is not a hit."""
        self.last_evidence = time
        self.kalman.stop(time)
        self.spot.stay(time, self._detected_seconds(time, strong=self._was_strong))

    def skip_gap(self, seconds: float) -> None:
        """Leaves time without frames out of every wait. The Kalman filter keeps it, since the object moved on."""
        self.last_strong += seconds
        self.last_evidence += seconds
        self.spot.since += seconds
        self.spot.last_occupied += seconds
        if self.excluded_since is not None:
            self.excluded_since += seconds

    def miss(self) -> None:
        self.misses += 1
        self.is_presumed_present = self.is_leaving = self._was_strong = False

    def vote(self, sightings: list[Sighting], camera: CameraRules) -> None:
        """Updates the label and score from its boxes, best first. A confirmed label changes only for a clear lead."""
        if sightings[0].weak:
            return
        strong = [sighting for sighting in sightings if not sighting.weak]
        votes = self._votes = {label: weight * _VOTE_DECAY for label, weight in self._votes.items()}
        for sighting in strong:
            votes[sighting.label] = votes.get(sighting.label, 0.0) + sighting.score
        for sighting in strong:
            if votes[sighting.label] > votes[self.label] * (_LEAD_TO_RELABEL if self.confirmed else 1):
                self.label, self.class_id = sighting.label, sighting.class_id
        best, threshold = strong[0], camera.threshold_for(self.label)
        if best.label == self.label or best.score >= threshold:
            self.score = best.score
        self._has_scored_well |= scores_well(self.score, threshold)

    def _detected_seconds(self, time: float, *, strong: bool) -> float:
        seconds = time - self.last_strong if strong and self._was_strong else 0.0
        self._was_strong, self.last_strong = strong, time if strong else self.last_strong
        return seconds


def scores_well(score: float, threshold: float) -> bool:
    return score >= threshold + _GOOD_SCORE_MARGIN * (1 - threshold)


def update_appearances(tracks: list[TrackState], appearances: Floats, visible_shares: Numbers, time: float) -> None:
    """A box that another overlaps counts for little, since its colours may be the other's."""
    elapsed, hits = table([(time - track.last_seen, track.hits) for track in tracks], 2).T
    rates = np.maximum(np.minimum(elapsed / _APPEARANCE_SECONDS, _MAX_LEARNING_RATE), 1 / hits) * visible_shares**3
    averages = np.array([track.appearance for track in tracks])
    averages += rates.astype(np.float32)[:, None] * (appearances - averages)
    for track, average in zip(tracks, averages, strict=True):
        track.appearance = average
