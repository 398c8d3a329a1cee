"""Which box continues which track. A cost is the logarithm of the odds against the pair."""

import lap
import numpy as np
from numpy.typing import NDArray

from sightd.core.overlap import Numbers, table
from sightd.plugins.stages.track.appearance import differences
from sightd.plugins.stages.track.detections import FrameDetections
from sightd.plugins.stages.track.kalman import CENTRE_NOISE, SIZE_NOISE, Prediction
from sightd.plugins.stages.track.state import TrackState

_LIMIT = 8.5
"""A box that costs more is more likely a new object."""
_WEAK, _OTHER_LABEL = 4.0, 2.5
_UNCONFIRMED, _MISSED, _LEAVING = 1.0, 0.5, 4.0
_NEVER = 1e3
_USUAL_DIFFERENCE, _LOOK_WEIGHT, _MAX_FOR_LOOK = 0.22, 30.0, 5.0
# Student's t, as objects do turn sharply and boxes do jump.
_DEGREES_OF_FREEDOM = 4.0
# A width changes with every stride, and a side that the frame cuts says little of the object's size.
_WIDTH_SLACK, _CUT_SLACK = 2.0, 5.0
# No likeness makes up for a jump of so many deviations and sizes, once a track has shown its speed.
_FARTHEST_DEVIATIONS, _FARTHEST_SIZES, _ESTABLISHED_HITS = 7.0, 1.25, 5
_LONG_MISSED_SECONDS = 3.0


def match(targets: list[TrackState], forecasts: list[Prediction], view: FrameDetections, time: float) -> list[int]:
    """For each target the index of its sighting, or -1."""
    if not targets or not view.sightings:
        return [-1] * len(targets)
    look = _LOOK_WEIGHT * (differences(np.array([it.look for it in targets]), view.looks) - _USUAL_DIFFERENCE)
    doubts = [_UNCONFIRMED * (not it.confirmed) + _MISSED * (it.misses > 0) + _LEAVING * it.leaving for it in targets]
    for_weak = [_WEAK if it.is_trusted(time) else _NEVER for it in targets]
    other_label = np.array([it.vote.class_id for it in targets])[:, None] != view.classes
    established = np.array([it.hits >= _ESTABLISHED_HITS for it in targets])
    blind = (
        _motion_costs(table(forecasts, len(Prediction._fields)), view, established)
        + np.array(doubts)[:, None]
        + np.array(for_weak)[:, None] * view.weak
        + other_label * (_OTHER_LABEL + np.maximum(look, 0))
    )
    # A change of light alters every colour, so looks alone never part a box from a track of its label.
    costs = blind + np.minimum(look, _MAX_FOR_LOOK)
    # The same as its `cost_limit`, which would double the matrix's sides.
    gains = np.minimum(costs - _LIMIT, 0)
    if stale := [row for row, it in enumerate(targets) if it.misses and time - it.last_strong > _LONG_MISSED_SECONDS]:
        # One that waits in a place fits whoever comes there, but must not take the box of one that was seen to come.
        present = gains[[it.confirmed and not it.misses for it in targets]]
        gains[np.ix_(stale, present.argmin(axis=1)[present.min(axis=1) < 0])] = 0
    pairs = enumerate(lap.lapjv(gains, extend_cost=True, return_cost=False)[0].tolist())
    chosen = [column if column >= 0 and gains.item(row, column) else -1 for row, column in pairs]
    if left := [row for row, it in enumerate(targets) if chosen[row] < 0 and not it.misses]:
        # Looks are for telling objects apart. A pair with no rival needs none.
        near = (blind < _LIMIT) & ~view.weak & ~other_label
        for row in left:
            columns = near[row].nonzero()[0].tolist()
            if len(columns) == 1 and columns[0] not in chosen and near[:, columns[0]].sum() == 1:
                chosen[row] = columns[0]
    return chosen


def _motion_costs(forecasts: Numbers, view: FrameDetections, established: NDArray[np.bool_]) -> Numbers:
    x, y, log_width, log_height, size, variance, _, _, size_variance, cut_across, cut_down = forecasts.T[:, :, None]
    x0, y0, x1, y1 = view.boxes.T
    spread = variance + CENTRE_NOISE**2
    distance = (((x0 + x1) / 2 - x) ** 2 + ((y0 + y1) / 2 - y) ** 2) / (spread * size**2)
    width_slack = np.where(cut_across + view.cut_across, _CUT_SLACK, _WIDTH_SLACK)
    height_slack = np.where(cut_down + view.cut_down, _CUT_SLACK, 1)
    wider = (np.log1p(x1 - x0) - log_width) / width_slack
    taller = (np.log1p(y1 - y0) - log_height) / height_slack
    resizing = (wider**2 + taller**2) / (size_variance + SIZE_NOISE**2)
    surprise = np.log((1 + distance / _DEGREES_OF_FREEDOM) * (1 + resizing / _DEGREES_OF_FREEDOM))
    # A vague forecast fits any box, and pays for that.
    costs: Numbers = (_DEGREES_OF_FREEDOM / 2 + 1) * surprise + np.log(spread / (2 * CENTRE_NOISE**2))
    farthest = np.maximum(_FARTHEST_DEVIATIONS**2, _FARTHEST_SIZES**2 / spread)
    costs[established[:, None] & (distance > farthest)] = _NEVER
    return costs
