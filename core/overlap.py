"""How much boxes overlap."""

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Box

Numbers = NDArray[np.float64]
_EPSILON = 1e-9


def table(rows: Iterable[Iterable[float]], columns: int) -> Numbers:
    """Builds a matrix from rows, much faster than `np.array` does from tuples."""
    return np.fromiter(itertools.chain.from_iterable(rows), np.float64).reshape(-1, columns)


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1]) or _EPSILON


def shared_area(one: Box, other: Box) -> float:
    (x0, y0, x1, y1), (left, top, right, bottom) = one, other
    # This is several times as fast as `min` and `max`.
    across = (x1 if x1 < right else right) - (x0 if x0 > left else left)
    down = (y1 if y1 < bottom else bottom) - (y0 if y0 > top else top)
    return across * down if across > 0 and down > 0 else 0.0


def iou(one: Box, other: Box) -> float:
    shared = shared_area(one, other)
    return shared / (area(one) + area(other) - shared)


def overlap_share(one: Box, other: Box) -> float:
    """Returns the fraction of the smaller box that lies in the larger."""
    return shared_area(one, other) / min(area(one), area(other))


def shares(boxes: Iterable[Box], others: Iterable[Box]) -> Numbers:
    """Returns the fraction of each box (a row) that lies in each of the others (a column)."""
    ours = table(boxes, 4)
    return _shared_areas(ours, table(others, 4)) / _areas(ours)[:, None]


def ious(boxes: Iterable[Box], others: Iterable[Box]) -> Numbers:
    ours, theirs = table(boxes, 4), table(others, 4)
    shared = _shared_areas(ours, theirs)
    return shared / (_areas(ours)[:, None] + _areas(theirs) - shared)


def overlaps_among(boxes: Numbers) -> tuple[Numbers, Numbers]:
    """Returns each pair's IoU, and the fraction of the row's box that lies in the column's. The diagonals are 0."""
    shared, areas = _shared_areas(boxes, boxes), _areas(boxes)
    np.fill_diagonal(shared, 0)
    return shared / (areas[:, None] + areas - shared), shared / areas[:, None]


def _shared_areas(rows: Numbers, columns: Numbers) -> Numbers:
    (x0, y0, x1, y1), (left, top, right, bottom) = rows.T[..., None], np.ascontiguousarray(columns.T)
    across, down = np.minimum(x1, right) - np.maximum(x0, left), np.minimum(y1, bottom) - np.maximum(y0, top)
    shared: Numbers = np.maximum(across, 0) * np.maximum(down, 0)
    return shared


def _areas(boxes: Numbers) -> Numbers:
    x0, y0, x1, y1 = boxes.T
    areas: Numbers = np.maximum((x1 - x0) * (y1 - y0), _EPSILON)
    return areas
