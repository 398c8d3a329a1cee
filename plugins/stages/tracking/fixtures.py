"""Things that the detector only now and then takes for an object, which must not arrive each time."""

from collections import deque

from sightd.core.overlap import iou
from sightd.plugins.stages.tracking.appearance import Pixels
from sightd.plugins.stages.tracking.place import Place
from sightd.plugins.stages.tracking.scenery import Scenery
from sightd.plugins.stages.tracking.target import Target

MOST_FIXTURES = 64
_SAME_PLACE_IOU = 0.5


class Fixtures:
    """The places of tracks that were confirmed before they had moved or scored well."""

    def __init__(self) -> None:
        self._places: deque[tuple[str, Place]] = deque(maxlen=MOST_FIXTURES)

    def has_arrived_before(self, target: Target, pixels: Pixels, time: float, scenery: Scenery) -> bool:
        """Asked of one that is about to be confirmed, and remembers it."""
        if target.is_credible_at(target.box):
            return False
        label, box = target.vote.label, target.box
        near = (place for its, place in self._places if its == label and iou(place.box, box) >= _SAME_PLACE_IOU)
        if any(place.is_unchanged(pixels) for place in near):
            return True
        self._places.append((label, Place(pixels, box, time, scenery)))
        return False
