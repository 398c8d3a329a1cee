"""Greedy non-maximum suppression within each class."""

import numpy as np
from numpy.typing import NDArray

from sightd.core import limits
from sightd.plugins.heads.arithmetic import strongest
from sightd.plugins.protocols import Candidates

# A NumPy call costs as much as a thousand comparisons, so boxes are compared a block at a time.
_BLOCK = 64


def suppress(candidates: Candidates, among: NDArray[np.intp], most_overlap: float) -> list[int]:
    """Those of `among` that survive, best first. Both limits bound the time when every cell fires."""
    among = among[strongest(candidates.scores[among], limits.MAX_CANDIDATES)]
    order = among[np.argsort(-candidates.scores[among], kind="stable")]
    facts = np.empty((6, len(order)))
    facts[:4], facts[5] = candidates.boxes[order].T, candidates.class_ids[order]
    facts[4] = (facts[2] - facts[0]) * (facts[3] - facts[1])

    kept: list[int] = []
    waiting = np.arange(len(order))
    while len(waiting) and len(kept) < limits.MAX_DETECTIONS:
        block, waiting = waiting[:_BLOCK], waiting[_BLOCK:]
        compatible = _compatible(facts[:, block], facts[:, block], most_overlap)
        standing, winners = np.ones(len(block), bool), []
        for at in range(len(block)):
            if standing[at]:
                winners.append(at)
                standing &= compatible[at]
        kept += order[block[winners]].tolist()
        if len(waiting):
            waiting = waiting[_compatible(facts[:, block[winners]], facts[:, waiting], most_overlap).all(axis=0)]
    return kept[: limits.MAX_DETECTIONS]


def _compatible(ones: NDArray[np.float64], others: NDArray[np.float64], most_overlap: float) -> NDArray[np.bool_]:
    """For each pair, whether both may stay. Takes rows of left, top, right, bottom, area and class."""
    ones, others = np.ascontiguousarray(ones)[:, :, None], np.ascontiguousarray(others)[:, None, :]
    across, down = np.maximum(np.minimum(ones[2:4], others[2:4]) - np.maximum(ones[:2], others[:2]), 0)
    shared = across * down
    return np.asarray((ones[5] != others[5]) | (shared <= most_overlap * (ones[4] + others[4] - shared)))
