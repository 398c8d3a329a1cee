"""Rules for parked objects, whose pixels count as evidence. So a car keeps its id behind a van or through dusk."""

import math
from collections.abc import Iterable

from sightd.core.overlap import area, iou, shared_area
from sightd.core.records import Box
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.detections import FrameDetections
from sightd.plugins.stages.track.pixels import Pixels
from sightd.plugins.stages.track.state import TrackState
from sightd.plugins.stages.track.stationary import SAME_SPOT_IOU
from sightd.plugins.stages.track.template import Template

_LONG_PARKED_SECONDS, _PASSER_BY_IOU = 10.0, 0.5
_COVERED_SHARE, _ARRIVAL_SECONDS = 0.3, 5.0
_TEMPLATE_SECONDS, _TEMPLATES_PER_FRAME = 4.0, 2


def is_passer_by(track: TrackState, box: Box, pixels: Pixels) -> bool:
    """Whether the box is elsewhere, while the pixels show that the track's object is still in its spot."""
    if track.spot.seconds < _LONG_PARKED_SECONDS or iou(box, track.spot.box) >= _PASSER_BY_IOU:
        return False
    return not track.spot.contains(box) and track.spot.check_unchanged(pixels)


def box_in_spot(track: TrackState, detections: FrameDetections) -> int | None:
    """Returns the index of a box over the threshold that fills the track's spot."""
    strong = ((index, sighting.box) for index, sighting in enumerate(detections.sightings) if not sighting.weak)
    return next((index for index, box in strong if iou(box, track.spot.box) >= SAME_SPOT_IOU), None)


def has_priority(track: TrackState, rival: TrackState) -> bool:
    """A box in an unchanged spot goes to the track that stood there longest, unless it left and the rival drove in."""
    is_replaced = track.misses > 0 and not track.is_presumed_present and rival.confirmed and rival.has_moved
    return rival.spot.seconds < track.spot.seconds and not is_replaced


def is_covered(track: TrackState, others: Iterable[TrackState]) -> bool:
    """Whether an object that came as it went out of sight covers it. An earlier or later one did not hide it."""
    earliest, latest = track.last_strong - _ARRIVAL_SECONDS, track.last_evidence + _ARRIVAL_SECONDS
    box, min_area = track.spot.box, _COVERED_SHARE * area(track.spot.box)
    return any(earliest <= other.spot.since <= latest and shared_area(other.box, box) >= min_area for other in others)


def update_templates(detected: Iterable[TrackState], pixels: Pixels, time: float, background: BackgroundModel) -> None:
    """Renews the oldest first, and only a few a frame, so that a full car park costs little."""
    spots = [track.spot for track in detected if track.spot.is_parked and track.spot.is_filled]
    spots.sort(key=lambda spot: spot.template.time if spot.template else -math.inf)
    for spot in spots[:_TEMPLATES_PER_FRAME]:
        if not spot.template or time - spot.template.time >= _TEMPLATE_SECONDS:
            spot.template = Template(pixels, spot.box, time, background)
