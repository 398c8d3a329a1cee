"""Parts of the scenery that the detector takes for objects. They must not arrive each time, nor hide who does."""

from collections import deque

from sightd.core.overlap import iou, shared_area
from sightd.core.rules import CameraRules
from sightd.plugins.scene import Sighting
from sightd.plugins.stages.tracking.appearance import Pixels
from sightd.plugins.stages.tracking.place import Place
from sightd.plugins.stages.tracking.scenery import Scenery
from sightd.plugins.stages.tracking.target import TRAVELLED_IOU, Target, scores_well

MOST_FIXTURES = 64
_SAME_PLACE_IOU = 0.5
_ROOTING_SECONDS = 10.0
_CHECKS_PER_LOOK = 2


class Fixtures:
    """The places of tracks that were confirmed though they had not come, moved or scored well."""

    def __init__(self, camera: CameraRules, scenery: Scenery) -> None:
        self._camera, self._scenery = camera, scenery
        self._places: deque[tuple[str, Place]] = deque(maxlen=MOST_FIXTURES)

    def forget_gone(self, pixels: Pixels, sightings: list[Sighting]) -> None:
        """A post never leaves. What does was a visitor, who is to be announced when they are back."""
        for _ in range(0 if self._scenery.is_blank else min(_CHECKS_PER_LOOK, len(self._places))):
            label, place = self._places.popleft()
            if any(shared_area(it.box, place.box) > 0 for it in sightings) or place.is_unchanged(pixels):
                self._places.append((label, place))

    def has_arrived_before(self, target: Target, pixels: Pixels, time: float) -> bool:
        """Asked of one that is about to be confirmed, and remembers it."""
        if target.is_credible_at(target.box):
            return False
        if self._shows_one(target, pixels):
            return True
        if not target.came:
            self._places.append((target.vote.label, Place(pixels, target.box, time, self._scenery)))
        return False

    def must_give_way(self, target: Target, sighting: Sighting, pixels: Pixels) -> bool:
        """Whether it is scenery, and the box is of someone who has stepped before it."""
        is_lasting = not target.came and target.last_seen - target.first_seen >= _ROOTING_SECONDS
        if not (is_lasting or target.is_fixture) or target.is_credible_at(target.box):
            return False
        if iou(target.box, sighting.box) < TRAVELLED_IOU:
            return True
        if target.is_fixture:
            return not self._shows_one(target, pixels)
        place, threshold = target.stand.place, self._camera.threshold_for(sighting.label)
        return scores_well(sighting.score, threshold) and place is not None and not place.is_unchanged(pixels)

    def _shows_one(self, target: Target, pixels: Pixels) -> bool:
        return any(
            label == target.vote.label and iou(place.box, target.box) >= _SAME_PLACE_IOU and place.is_identical(pixels)
            for label, place in self._places
        )
