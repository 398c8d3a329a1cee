"""The formulas that several heads share."""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Floats


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits)), np.float32)


def softmax(logits: Floats) -> Floats:
    """Applies a softmax along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True), np.float32)


def logit(probability: float) -> float:
    """Returns the logit, rounded down a little so that no score at the threshold is lost."""
    probability = min(probability, 0.9999)
    return math.log(probability / (1 - probability)) - 1e-3 if probability > 0 else -math.inf


def corners(centres: Floats, sides: Floats) -> Floats:
    half_sides = sides / 2
    return np.concatenate([centres - half_sides, centres + half_sides], axis=1)


def boxes_from_bins(logits: Floats, geometry: Floats, offset: float) -> Floats:
    """Each row holds a distribution over whole cells for the distance to the left, top, right and bottom edge.

    The distances start `offset` of a cell from the cell's corner.
    """
    bins = logits.shape[1] // 4
    # Put the bins first, so that each step runs along all boxes at once and not along a few bins.
    by_bin = np.ascontiguousarray(logits.reshape(-1, bins).T)
    powers = np.exp(by_bin - by_bin.max(axis=0))
    weighted = powers * np.arange(bins, dtype=np.float32)[:, None]
    distances = (weighted.sum(axis=0) / powers.sum(axis=0)).reshape(-1, 4)
    origins, cells = geometry[:, :2] + offset, geometry[:, 2:4]
    return np.concatenate([(origins - distances[:, :2]) * cells, (origins + distances[:, 2:]) * cells], axis=1)


def top_indices(values: Floats, count: int) -> NDArray[np.intp]:
    """Returns the indices of the `count` greatest values, in ascending order. NaN counts as the smallest."""
    return np.sort(np.argpartition(-values, count)[:count])
