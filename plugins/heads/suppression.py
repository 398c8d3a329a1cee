"""Greedy non-maximum suppression within each class."""

import numpy as np
from numpy.typing import NDArray

from sightd.core import limits
from sightd.core.records import Floats
from sightd.plugins.heads.arithmetic import strongest
from sightd.plugins.protocols import Candidates

# Among this many boxes, which is all that most frames have, plain Python beats the cost of calling NumPy.
_BLOCK = 64


def suppress(candidates: Candidates, among: NDArray[np.intp], most_overlap: float) -> list[int]:
    """Those of `among` that survive, best first. Both limits bound the time when every cell fires."""
    boxes, scores, class_ids = candidates.boxes, candidates.scores, candidates.class_ids
    if len(among) > limits.MAX_CANDIDATES:
        among = among[strongest(scores[among], limits.MAX_CANDIDATES)]
    waiting = among[(-scores[among]).argsort(kind="stable")]

    kept: list[int] = []
    while len(waiting) and len(kept) < limits.MAX_DETECTIONS:
        block, waiting = waiting[:_BLOCK], waiting[_BLOCK:]
        winners = _winners(block.tolist(), boxes[block].tolist(), class_ids[block].tolist(), most_overlap)
        kept += winners
        if len(waiting) and len(kept) < limits.MAX_DETECTIONS:
            rivals = class_ids[winners][:, None] == class_ids[waiting]
            waiting = waiting[~(rivals & _overlapping(boxes[winners], boxes[waiting], most_overlap)).any(axis=0)]
    return kept[: limits.MAX_DETECTIONS]


def _winners(indices: list[int], boxes: list[list[float]], class_ids: list[int], most_overlap: float) -> list[int]:
    winners = []
    by_class: dict[int, list[tuple[float, ...]]] = {}
    for index, (left, top, right, bottom), class_id in zip(indices, boxes, class_ids, strict=True):
        area, rivals = (right - left) * (bottom - top), by_class.setdefault(class_id, [])
        for x0, y0, x1, y1, rival_area in rivals:
            if x0 < right and left < x1 and y0 < bottom and top < y1:
                shared = (min(right, x1) - max(left, x0)) * (min(bottom, y1) - max(top, y0))
                if shared > most_overlap * (area + rival_area - shared):
                    break
        else:
            rivals.append((left, top, right, bottom, area))
            winners.append(index)
    return winners


def _overlapping(boxes: Floats, others: Floats, most_overlap: float) -> NDArray[np.bool_]:
    """The same test as in `_winners`, for each of `boxes` with each of `others`."""
    one, other = boxes.T.astype(np.float64, order="C")[:, :, None], others.T.astype(np.float64, order="C")[:, None]
    across, down = np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0)
    shared = across * down
    areas = (one[2] - one[0]) * (one[3] - one[1]) + (other[2] - other[0]) * (other[3] - other[1])
    return np.asarray(shared > most_overlap * (areas - shared))
