"""An object that has been announced. It outlives its track while it may only be hidden, and can take another."""

import math
from collections.abc import Iterable

from sightd.core.labels import group_of
from sightd.core.overlap import area, iou, overlap_share, shared_area
from sightd.core.records import Box
from sightd.plugins.stages.motion.ground import Ground
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.appearance import difference
from sightd.plugins.stages.track.arrival.places import Place
from sightd.plugins.stages.track.options import TrackOptions
from sightd.plugins.stages.track.tracklet import Tracklet, TrackState

_HIDDEN_SECONDS = 10.0  # The least wait for someone whose place is not empty, such as one who has sat down.
_COVERED_SHARE, _COVERING_SECONDS = 0.3, 5.0
# A new track is this visitor if its distance and its difference in colours, in these units, add up to less than 1.
_MAX_SIZES, _MAX_DIFFERENCE = 1.35, 0.9
_OTHER_COLOURS = 0.45  # Nine in ten views of one person differ by less.
_SAME_PLACE_SHARE, _SAME_PARKED_SHARE = 0.7, 0.35


class Visitor:
    def __init__(self, track: Tracklet, pixels: Pixels, since: float) -> None:
        self.id, self.since, self.track = track.id, since, track
        self._first_place = Place.of(track, pixels, "it has arrived here before")
        self.look = self._first_place.look(pixels.size)
        self._waited, self._clock = 0.0, track.last_evidence

    @property
    def box(self) -> Box:
        return self.track.spot.box if self.track.spot.is_parked else self.track.box

    @property
    def is_still(self) -> bool:
        return self.track.spot.is_parked or not self.track.has_moved

    def last_place(self) -> Place:
        """How it looked where it parked, or else where it arrived."""
        track = self.track
        if track.spot.is_parked and track.spot.template:
            return Place(track.label, track.spot.template, track.appearance, self._first_place.reason, self.id)
        return self._first_place

    def take(self, track: Tracklet) -> None:
        track.vote, self.track, self._waited = self.track.vote, track, 0.0

    def distance_to(self, new: Tracklet, pixels: Pixels) -> float:
        """Under 1 if the new track may be this visitor."""
        old, first = self.track, new.movement.origin
        # Two boxes in one frame are two objects.
        if new.first_seen <= old.last_detected or group_of(old.label) != group_of(new.label):
            return math.inf
        share, sizes = overlap_share(self.box, first), _sizes_apart(self.box, first)
        if self.is_still:
            is_in_place = share >= _SAME_PARKED_SHARE and not new.has_moved
        else:
            is_in_place = share >= _SAME_PLACE_SHARE and old.state is TrackState.LOST
            sizes = min(sizes, _sizes_apart(old.kalman.predict(max(new.first_seen, old.kalman.time)).box, first))
        if not is_in_place and (old.state is not TrackState.LOST or sizes >= _MAX_SIZES):
            return math.inf
        colours = difference(old.appearance, new.appearance)
        # A walker's colours say less: it is partly hidden as it is lost, and elsewhere it has another background.
        is_another = colours > _OTHER_COLOURS and (old.spot.is_parked or (is_in_place and self._waited > 0))
        if is_another and not (old.spot.contains(first) and old.spot.is_unchanged(pixels)):
            return math.inf
        if is_in_place:
            return 1 - iou(self.box, first) / (1 if old.label == new.label else 2)
        return sizes / _MAX_SIZES + colours / _MAX_DIFFERENCE

    def why_gone(
        self, clock: float, pixels: Pixels, ground: Ground, others: Iterable[Tracklet], options: TrackOptions
    ) -> str | None:
        """Called at each frame after its track has ended."""
        track, box = self.track, self.box
        elapsed, self._clock = clock - max(self._clock, track.last_evidence + options.patience), clock
        if track.state is TrackState.LEAVING:
            return "it left the frame"
        if ground.shows_in(box, pixels.size):
            return "its place looks as it did before it came"
        # Only what came as it went out of sight can be hiding it: neither a neighbour, nor a later arrival.
        came = (other for other in others if other.spot.since >= track.last_strong - _COVERING_SECONDS)
        is_covered = not self._waited and any(
            shared_area(other.box, box) >= _COVERED_SHARE * area(box) for other in came
        )
        if not (track.is_trusted(clock) and (ground.is_dark or is_covered or track.spot.is_unchanged(pixels))):
            self._waited += max(elapsed, 0)
        wait = min(max(track.spot.seconds / 2, _HIDDEN_SECONDS), options.parked_patience)
        return f"there was no sign of it for {options.patience + wait:.1f} s" if self._waited >= wait else None


def _sizes_apart(one: Box, other: Box) -> float:
    """How far the edges have shifted, in the longer side of the smaller box."""
    side = min(max(box[2] - box[0], box[3] - box[1]) for box in (one, other))
    return math.dist(one, other) / math.sqrt(2) / max(side, 1)
