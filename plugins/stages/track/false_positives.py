"""Parts of the scenery that the detector takes for objects. They must not arrive each time, nor hide who does."""

import math
from collections import deque
from dataclasses import dataclass

from sightd.core.overlap import iou, shared_area
from sightd.core.rules import CameraRules
from sightd.plugins.pipeline.scene import Sighting
from sightd.plugins.stages.track.appearance import Pixels
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.state import TRAVELLED_IOU, TrackState, scores_well
from sightd.plugins.stages.track.template import Template

MAX_FIXTURES = 64
_SAME_PLACE_IOU = 0.5
# One that was seen to come is more likely a visitor who waits.
_ROOTING_SECONDS, _ROOTING_SECONDS_IF_CAME = 10.0, 60.0
_GONE_SECONDS = 5.0
"""A shorter change is more likely something undetected that passes in front."""
_CHECKS_PER_LOOK = 2


@dataclass
class _Fixture:
    label: str
    place: Template
    changed_at: float = math.inf


class StaticFalsePositives:
    """The places of tracks that were confirmed though they had not come, moved or scored well."""

    def __init__(self, scenery: BackgroundModel) -> None:
        self._scenery = scenery
        self._known: deque[_Fixture] = deque(maxlen=MAX_FIXTURES)

    def forget_gone(self, pixels: Pixels, sightings: list[Sighting], time: float) -> None:
        """A post never leaves. What does was a visitor, who is to be announced when they are back."""
        for _ in range(0 if self._scenery.is_blank else min(_CHECKS_PER_LOOK, len(self._known))):
            fixture = self._known.popleft()
            place = fixture.place
            if any(shared_area(it.box, place.box) > 0 for it in sightings) or place.is_unchanged(pixels):
                fixture.changed_at = math.inf
            else:
                fixture.changed_at = min(fixture.changed_at, time)
            if time - fixture.changed_at < _GONE_SECONDS:
                self._known.append(fixture)

    def has_arrived_before(self, target: TrackState, pixels: Pixels, time: float) -> bool:
        """Asked of one that is about to be confirmed, and remembers it."""
        if target.is_credible:
            return False
        if self._shows_one(target, pixels):
            return True
        if not target.came:
            self._known.append(_Fixture(target.vote.label, Template(pixels, target.box, time, self._scenery)))
        return False

    def must_give_way(self, target: TrackState, sighting: Sighting, pixels: Pixels, camera: CameraRules) -> bool:
        """Whether it is scenery, and the box is of someone who has stepped before it."""
        rooting = _ROOTING_SECONDS_IF_CAME if target.came else _ROOTING_SECONDS
        is_lasting = target.last_seen - target.first_seen >= rooting
        if not (is_lasting or target.is_fixture) or target.is_credible:
            return False
        if max(iou(target.box, sighting.box), iou(target.stand.box, sighting.box)) < TRAVELLED_IOU:
            return not target.stand.is_visible_part(sighting.box, pixels)
        if target.is_fixture:
            return not self._shows_one(target, pixels)
        place, threshold = target.stand.place, camera.threshold_for(sighting.label)
        return scores_well(sighting.score, threshold) and place is not None and not place.is_unchanged(pixels)

    def _shows_one(self, target: TrackState, pixels: Pixels) -> bool:
        places = (it.place for it in self._known if it.label == target.vote.label)
        return any(iou(it.box, target.stand.box) >= _SAME_PLACE_IOU and it.is_identical(pixels) for it in places)
