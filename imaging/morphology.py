"""Erodes and dilates masks, and makes a mask from polygons."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Size

Mask = NDArray[np.bool_]


def erode(mask: Mask) -> Mask:
    """Keeps the top left cell of every full 2x2 square. Cells beyond the edges count as set."""
    eroded = mask.copy()
    eroded[:-1] &= mask[1:]
    eroded[:, :-1] &= eroded[:, 1:].copy()
    return eroded


def dilate(mask: Mask) -> Mask:
    """Grows every cell to the 2x2 square of which it is the top left, and so restores what `erode` kept."""
    dilated = mask.copy()
    dilated[1:] |= mask[:-1]
    dilated[:, 1:] |= dilated[:, :-1].copy()
    return dilated


def polygon_mask(polygons: Iterable[Sequence[tuple[float, float]]], size: Size) -> Mask:
    """Marks the cells whose centres lie in any of the polygons, which are in fractions of the picture."""
    xs, ys = ((np.arange(side) + 0.5) / side for side in size)
    mask = np.zeros(size[::-1], np.bool_)
    for points in polygons:
        inside = np.zeros_like(mask)
        for (x0, y0), (x1, y1) in zip(points, [*points[1:], points[0]], strict=True):
            rows = (ys < y0) != (ys < y1)
            inside[rows] ^= xs < (x0 + (ys[rows, None] - y0) / (y1 - y0) * (x1 - x0))
        mask |= inside
    return mask
