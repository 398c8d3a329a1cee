"""Greedy non-maximum suppression within each class."""

import numpy as np
from numpy.typing import NDArray

from sightd.core import limits
from sightd.plugins.protocols import Candidates


def suppress(candidates: Candidates, among: NDArray[np.intp], most_overlap: float) -> list[int]:
    """Those of `among` that survive, best first. Both limits bound the time when every cell fires."""
    if len(among) > limits.MAX_CANDIDATES:
        best = np.argpartition(-candidates.scores[among], limits.MAX_CANDIDATES)[: limits.MAX_CANDIDATES]
        among = np.sort(among[best])
    order = among[np.argsort(-candidates.scores[among], kind="stable")]
    left, top, right, bottom = candidates.boxes[order].T.astype(np.float64)
    areas, class_ids = (right - left) * (bottom - top), candidates.class_ids[order]

    kept: list[int] = []
    standing = np.ones(len(order), bool)
    while len(kept) < limits.MAX_DETECTIONS and standing.any():
        at = standing.argmax()
        kept.append(int(order[at]))
        across = np.minimum(right, right[at]) - np.maximum(left, left[at])
        down = np.minimum(bottom, bottom[at]) - np.maximum(top, top[at])
        shared = np.maximum(across, 0) * np.maximum(down, 0)
        standing &= (class_ids != class_ids[at]) | (shared <= most_overlap * (areas + areas[at] - shared))
        standing[at] = False
    return kept
