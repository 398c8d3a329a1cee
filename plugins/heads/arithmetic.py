"""The formulas that several heads share."""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Floats


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits)), np.float32)


def softmax(logits: Floats) -> Floats:
    """Along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True), np.float32)


def logit(probability: float) -> float:
    """Rounded down a little, so that no score at the threshold is lost."""
    probability = min(probability, 0.9999)
    return math.log(probability / (1 - probability)) - 1e-3 if probability > 0 else -math.inf


def corners(centres: Floats, sides: Floats) -> Floats:
    halves = sides / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def boxes_from_bins(logits: Floats, places: Floats, offset: float) -> Floats:
    """Each row holds a distribution over whole cells for the distance to the left, top, right and bottom edge.

    The distances start `offset` of a cell from the cell's corner.
    """
    bins = logits.shape[1] // 4
    # Bins first, so that each step runs along all boxes at once and not along a few bins.
    by_bin = np.ascontiguousarray(logits.reshape(-1, bins).T)
    powers = np.exp(by_bin - by_bin.max(axis=0))
    weighted = powers * np.arange(bins, dtype=np.float32)[:, None]
    distances = (weighted.sum(axis=0) / powers.sum(axis=0)).reshape(-1, 4)
    origins, cells = places[:, :2] + offset, places[:, 2:4]
    return np.concatenate([(origins - distances[:, :2]) * cells, (origins + distances[:, 2:]) * cells], axis=1)


def strongest(values: Floats, count: int) -> NDArray[np.intp]:
    """Where the `count` greatest of more values are, in their old order. NaN counts as least."""
    return np.sort(np.argpartition(-values, count)[:count])
