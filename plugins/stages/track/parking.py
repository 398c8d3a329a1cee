"""What standing still changes: the pixels of a place have a say beside the detector."""

import math
from collections.abc import Iterable

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box
from sightd.plugins.stages.track.appearance import Pixels
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.detections import FrameDetections
from sightd.plugins.stages.track.state import TrackState
from sightd.plugins.stages.track.stationary import SAME_PLACE_IOU
from sightd.plugins.stages.track.template import Template

_PARKED_SECONDS, _PARKED_IOU = 10.0, 0.5
_COVERED_SHARE = 0.3
_ARRIVAL_SECONDS = 5.0
_PLACE_SECONDS, _PLACES_PER_FRAME = 4.0, 2


def is_passer_by(target: TrackState, box: Box, pixels: Pixels) -> bool:
    """Whether the box is elsewhere while the target is plainly still in its place."""
    stand = target.stand
    if stand.seconds < _PARKED_SECONDS or iou(box, stand.box) >= _PARKED_IOU or stand.holds(box):
        return False
    return stand.is_unchanged(pixels)


def box_in_place(target: TrackState, view: FrameDetections) -> int | None:
    """The index of a box over the threshold that fills its place."""
    place = target.stand.box
    filling = (index for index, it in enumerate(view.sightings) if not it.weak and iou(it.box, place) >= SAME_PLACE_IOU)
    return next(filling, None)


def has_better_claim(target: TrackState, owner: TrackState) -> bool:
    """A box in an unchanged place goes to whoever stood there longest, unless that one went and the other came."""
    is_replaced = target.misses > 0 and not target.excused and owner.confirmed and owner.has_travelled
    return owner.stand.seconds < target.stand.seconds and not is_replaced


def is_covered(target: TrackState, others: Iterable[TrackState]) -> bool:
    """By one that came as it went out of sight. An earlier one is its neighbour, and a later one its successor."""
    earliest, latest = target.last_strong - _ARRIVAL_SECONDS, target.last_sign + _ARRIVAL_SECONDS
    place = target.stand.box
    least = _COVERED_SHARE * area(place)
    return any(earliest <= it.stand.since <= latest and shared_area(it.box, place) >= least for it in others)


def remember_places(detected: Iterable[TrackState], pixels: Pixels, time: float, scenery: BackgroundModel) -> None:
    """The oldest first, and a few a frame, so that a full car park costs little."""
    stands = [it.stand for it in detected if it.stand.settled and it.stand.whole]
    stands.sort(key=lambda it: it.place.time if it.place else -math.inf)
    for stand in stands[:_PLACES_PER_FRAME]:
        if not stand.place or time - stand.place.time >= _PLACE_SECONDS:
            stand.place = Template(pixels, stand.box, time, scenery)
