"""Decides which box continues which track. A cost is the logarithm of the odds against the pair."""

import lap
import numpy as np
from numpy.typing import NDArray

from sightd.core.overlap import Numbers, ious, table
from sightd.plugins.stages.pixels import Pixels
from sightd.plugins.stages.track.appearance import differences
from sightd.plugins.stages.track.detections import FrameDetections
from sightd.plugins.stages.track.kalman import CENTRE_NOISE, SIZE_NOISE, Prediction
from sightd.plugins.stages.track.spot import SAME_SPOT_IOU
from sightd.plugins.stages.track.tracklet import Tracklet, TrackState

_MAX_COST = 8.5  # A box that costs more is more likely a new object.
_WEAK_COST, _OTHER_LABEL_COST = 4.0, 2.5
_MISSED_COST = 0.5
_STATE_COSTS = {TrackState.TENTATIVE: 1.0, TrackState.LEAVING: 4.0}
_NEVER = 1e3
_USUAL_DIFFERENCE, _APPEARANCE_WEIGHT, _MAX_APPEARANCE_COST = 0.22, 30.0, 5.0
# Student's t, as objects do turn sharply and boxes do jump.
_DEGREES_OF_FREEDOM = 4.0
# A width changes with every stride, and a side that the frame cuts says little of the object's size.
_WIDTH_SLACK, _CUT_SLACK = 2.0, 5.0
# No similarity makes up for a jump of so many deviations and sizes, once a track has shown its speed.
_MAX_DEVIATIONS, _MAX_SIZES, _ESTABLISHED_HITS = 7.0, 1.25, 5
_PASSER_BY_IOU = 0.4
_ENTRY_GROWTH = 0.25  # In the logarithm of a side.


def match(
    tracks: list[Tracklet], predictions: list[Prediction], detections: FrameDetections, clock: float, pixels: Pixels
) -> list[int]:
    """Returns the index of each track's sighting, or -1, from the cheapest assignment over all tracks."""
    if not tracks or not detections.sightings:
        return [-1] * len(tracks)
    remembered = np.array([track.appearance for track in tracks])
    appearance = _APPEARANCE_WEIGHT * (differences(remembered, detections.appearances) - _USUAL_DIFFERENCE)
    # A head at the frame's edge says little of the colours that follow it in.
    appearance = np.where(_coming_in(tracks, predictions, detections), np.minimum(appearance, 0), appearance)
    lacking = {label: detections.lack(label) for label in {track.label for track in tracks}}
    other_label = np.array([lacking[track.label] for track in tracks])
    established = np.array([track.hits >= _ESTABLISHED_HITS for track in tracks])
    costs = (
        _motion_costs(table(predictions, len(Prediction._fields)), detections, established)
        + np.array([_STATE_COSTS.get(track.state, 0) + _MISSED_COST * (track.misses > 0) for track in tracks])[:, None]
        + _WEAK_COST * detections.weak
        + other_label * (_OTHER_LABEL_COST + np.maximum(appearance, 0))
        + _NEVER * _passers_by(tracks, detections, pixels)
    )
    for row, track in enumerate(tracks):
        if not track.is_trusted(clock):
            costs[row, detections.weak_for(track.label)] = _NEVER
    # A change of light alters every colour, so appearance alone never separates a box from a track of its label.
    costs += np.minimum(appearance, _MAX_APPEARANCE_COST)
    # This does what lap's `cost_limit` does, without doubling the matrix's sides.
    gains = np.minimum(costs - _MAX_COST, 0)
    pairs = enumerate(lap.lapjv(gains, extend_cost=True, return_cost=False)[0].tolist())
    return [column if column >= 0 and gains.item(row, column) else -1 for row, column in pairs]


def _coming_in(tracks: list[Tracklet], predictions: list[Prediction], detections: FrameDetections) -> NDArray[np.bool_]:
    """Marks the boxes that overlap a new track at the frame's edge, and reach much further in."""
    marked = np.zeros((len(tracks), len(detections.sightings)), bool)
    sides = np.log1p(detections.boxes[:, 2:] - detections.boxes[:, :2])
    for row, (track, prior) in enumerate(zip(tracks, predictions, strict=True)):
        if track.state is TrackState.TENTATIVE and any(cuts := (prior.cut_across, prior.cut_down)):
            has_grown = ((sides - (prior.log_width, prior.log_height) > _ENTRY_GROWTH) & cuts).any(axis=1)
            marked[row] = has_grown & (ious([track.box], detections.boxes)[0] > 0)
    return marked


def _passers_by(tracks: list[Tracklet], detections: FrameDetections, pixels: Pixels) -> NDArray[np.bool_]:
    """Marks the boxes that lie elsewhere, while the pixels show that a stationary object is still in its spot."""
    marked = np.zeros((len(tracks), len(detections.sightings)), bool)
    if rows := [row for row, track in enumerate(tracks) if track.state is TrackState.STATIONARY]:
        for row, overlaps in zip(rows, ious([tracks[row].spot.box for row in rows], detections.boxes), strict=True):
            if overlaps.max() >= SAME_SPOT_IOU or tracks[row].spot.is_unchanged(pixels):
                marked[row] = overlaps < _PASSER_BY_IOU
    return marked


def _motion_costs(predictions: Numbers, detections: FrameDetections, established: NDArray[np.bool_]) -> Numbers:
    x, y, log_width, log_height, size, variance, _, _, size_variance, cut_across, cut_down = predictions.T[:, :, None]
    x0, y0, x1, y1 = detections.boxes.T
    spread = variance + CENTRE_NOISE**2
    distance = (((x0 + x1) / 2 - x) ** 2 + ((y0 + y1) / 2 - y) ** 2) / (spread * size**2)
    width_slack = np.where(cut_across + detections.cut_across, _CUT_SLACK, _WIDTH_SLACK)
    height_slack = np.where(cut_down + detections.cut_down, _CUT_SLACK, 1)
    wider = (np.log1p(x1 - x0) - log_width) / width_slack
    taller = (np.log1p(y1 - y0) - log_height) / height_slack
    resizing = (wider**2 + taller**2) / (size_variance + SIZE_NOISE**2)
    surprise = np.log((1 + distance / _DEGREES_OF_FREEDOM) * (1 + resizing / _DEGREES_OF_FREEDOM))
    # A vague prediction fits any box, and pays for that.
    costs: Numbers = (_DEGREES_OF_FREEDOM / 2 + 1) * surprise + np.log(spread / (2 * CENTRE_NOISE**2))
    max_distance = np.maximum(_MAX_DEVIATIONS**2, _MAX_SIZES**2 / spread)
    costs[established[:, None] & (distance > max_distance)] = _NEVER
    return costs
