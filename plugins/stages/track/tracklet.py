"""What the tracker knows about one object, for as long as it can follow it."""

import enum

import numpy as np

from sightd.core.overlap import Numbers, table
from sightd.core.records import Floats, Size
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.stages.movement import Movement
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.kalman import KalmanFilter, Prediction
from sightd.plugins.stages.track.spot import Spot
from sightd.plugins.stages.track.vote import LabelVote

# Weak boxes or unchanged pixels keep a track for this many seconds without a box over the threshold.
_TRUST_AT_REST, _TRUST_IN_MOTION = 2.0, 60.0
_TRUST_PER_STATIONARY_SECOND, _MAX_TRUST = 20.0, 86_400.0
_MOVED = 0.5  # In the object's own sizes.
_APPEARANCE_SECONDS, _MAX_LEARNING_RATE = 5.0, 0.3


class TrackState(enum.Enum):
    TENTATIVE = enum.auto()
    """Too few frames have shown it."""
    ACTIVE = enum.auto()
    STATIONARY = enum.auto()
    """It stands in one spot, where the detector finds it or the pixels are unchanged."""
    LOST = enum.auto()
    LEAVING = enum.auto()
    """It is lost, and was heading out of the frame."""


class Tracklet:
    """`time` is the frames' own, and `clock` is the same without the stream's gaps. Waits run on the clock."""

    def __init__(
        self, track_id: int, first: Sighting, appearance: Floats, time: float, clock: float, size: Size
    ) -> None:
        self.id, self.state = track_id, TrackState.TENTATIVE
        self.box, self.appearance = first.box, appearance
        self.score = self.best_score = first.score
        self.kalman, self.vote = KalmanFilter(first.box, time, size), LabelVote(first)
        self.movement, self.spot = Movement(first.box), Spot(first.box, clock)
        self.first_seen = self.last_seen = self.last_detected = time
        self.last_strong = self.last_evidence = clock
        self.hits = self.strong_hits = 1
        self.misses = 0
        """In a row, not counting skipped frames."""

    @property
    def label(self) -> str:
        return self.vote.label

    @property
    def has_moved(self) -> bool:
        return self.movement.furthest >= _MOVED

    @property
    def is_lost(self) -> bool:
        return self.state in (TrackState.LOST, TrackState.LEAVING)

    def is_trusted(self, clock: float) -> bool:
        """Whether weak boxes or unchanged pixels can still keep it. The longer it has stood, the longer they can."""
        earned = min(_TRUST_PER_STATIONARY_SECOND * self.spot.seconds, _MAX_TRUST)
        stopped = min(max(self.spot.since, self.last_strong), self.last_strong + _TRUST_IN_MOTION * self.has_moved)
        return clock - stopped <= _TRUST_AT_REST + earned

    def hit(
        self, seen: Sighting, prior: Prediction, time: float, clock: float, pixels: Pixels, *, is_strong: bool
    ) -> None:
        self.box, self.last_detected, self.last_evidence, self.misses = seen.box, time, clock, 0
        self.hits += 1
        if is_strong:
            self.strong_hits, self.last_strong = self.strong_hits + 1, clock
        self.kalman.correct(prior, seen.box, time)
        self.movement.update(seen.box, pixels.size)
        self.spot = self.spot.after(seen.box, clock, pixels, is_strong=is_strong)

    def stay(self, time: float, clock: float) -> None:
        """A skipped frame shows that nothing has moved, but not that the detector was right, so it is not a hit."""
        if self.last_strong == self.last_evidence:
            self.last_strong = clock
            self.spot.stay(clock)
        self.last_evidence = clock
        self.kalman.stop(time)


def update_appearances(tracks: list[Tracklet], appearances: Floats, visible_shares: Numbers, time: float) -> None:
    """A box that another overlaps counts for little, since its colours may be the other's."""
    elapsed, hits = table([(time - track.last_seen, track.hits) for track in tracks], 2).T
    rates = np.maximum(np.minimum(elapsed / _APPEARANCE_SECONDS, _MAX_LEARNING_RATE), 1 / hits) * visible_shares**3
    averages = np.array([track.appearance for track in tracks])
    averages += rates.astype(np.float32)[:, None] * (appearances - averages)
    for track, average in zip(tracks, averages, strict=True):
        track.appearance = average
