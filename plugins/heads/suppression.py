"""Greedy non-maximum suppression within each class."""

import numpy as np
from numpy.typing import NDArray

from sightd.core import limits
from sightd.core.records import Floats
from sightd.plugins.heads.arithmetic import top_indices
from sightd.plugins.protocols import Candidates

# For up to this many boxes, which covers most frames, plain Python is faster than calling NumPy.
_BLOCK = 64


def suppress(candidates: Candidates, among: NDArray[np.intp], max_overlap: float) -> list[int]:
    """Returns the indices of `among` that survive, best first. Both limits bound the time when every cell fires."""
    boxes, scores, class_ids = candidates.boxes, candidates.scores, candidates.class_ids
    if len(among) > limits.MAX_CANDIDATES:
        among = among[top_indices(scores[among], limits.MAX_CANDIDATES)]
    waiting = among[(-scores[among]).argsort(kind="stable")]

    kept: list[int] = []
    while len(waiting) and len(kept) < limits.MAX_DETECTIONS:
        block, waiting = waiting[:_BLOCK], waiting[_BLOCK:]
        survivors = _survivors(block.tolist(), boxes[block].tolist(), class_ids[block].tolist(), max_overlap)
        kept += survivors
        if len(waiting) and len(kept) < limits.MAX_DETECTIONS:
            same_class = class_ids[survivors][:, None] == class_ids[waiting]
            waiting = waiting[~(same_class & _overlapping(boxes[survivors], boxes[waiting], max_overlap)).any(axis=0)]
    return kept[: limits.MAX_DETECTIONS]


def _survivors(indices: list[int], boxes: list[list[float]], class_ids: list[int], max_overlap: float) -> list[int]:
    survivors = []
    by_class: dict[int, list[tuple[float, ...]]] = {}
    for index, (left, top, right, bottom), class_id in zip(indices, boxes, class_ids, strict=True):
        area, same_class = (right - left) * (bottom - top), by_class.setdefault(class_id, [])
        for x0, y0, x1, y1, other_area in same_class:
            if x0 < right and left < x1 and y0 < bottom and top < y1:
                shared = (min(right, x1) - max(left, x0)) * (min(bottom, y1) - max(top, y0))
                if shared > max_overlap * (area + other_area - shared):
                    break
        else:
            same_class.append((left, top, right, bottom, area))
            survivors.append(index)
    return survivors


def _overlapping(boxes: Floats, others: Floats, max_overlap: float) -> NDArray[np.bool_]:
    """Makes the same test as `_survivors`, for each of `boxes` with each of `others`."""
    one, other = boxes.T.astype(np.float64, order="C")[:, :, None], others.T.astype(np.float64, order="C")[:, None]
    across, down = np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0)
    shared = across * down
    areas = (one[2] - one[0]) * (one[3] - one[1]) + (other[2] - other[0]) * (other[3] - other[1])
    return np.asarray(shared > max_overlap * (areas - shared))
