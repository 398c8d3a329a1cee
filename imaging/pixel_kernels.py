"""The loops of `dewarp`, `equalize` and optical flow in numpy. `backends.native.pixel_kernels` is faster."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Bytes, Floats

Mesh = NDArray[np.int32]
"""(rows, columns, 2): the source's x and y for every `MESH_CELL`th pixel of the target, and one past its edges."""

MESH_CELL = 8
MESH_UNIT = 256
"""A mesh counts in this many parts of a pixel, from the centre of the first."""
MAX_MESH_PIXELS = 1 << 16
"""Within this, interpolating a mesh cannot overflow."""
_FLOW_RADIUS, _FLOW_ROUNDS = 3, 6
_FLOW_DAMPING = 50.0
"""This is added to the squared gradients, so that a point on a plain surface or a straight edge keeps its guess."""


class PixelKernels(Protocol):
    """`source` and `target` are single channels, with any strides."""

    def remap(self, source: Bytes, mesh: Mesh, fill: int, target: Bytes) -> None:
        """Interpolates the mesh and then the source, both bilinearly. What lies outside the source is `fill`."""

    def look_up(self, source: Bytes, table: Bytes, target: Bytes) -> None:
        """`table` has 256 entries."""

    def refine_flow(self, before: Bytes, after: Bytes, points: Floats, shifts: Floats) -> Floats:
        """Returns better shifts for the points, by Lucas-Kanade steps on 7x7 pixels. Both are rows of x and y."""


class NumpyPixelKernels:
    def remap(self, source: Bytes, mesh: Mesh, fill: int, target: Bytes) -> None:
        (rows, down), (columns, across) = (
            np.divmod(np.arange(side, dtype=np.int32), MESH_CELL) for side in target.shape
        )
        by_row = _blend(mesh[rows], mesh[rows + 1], down[:, None, None], MESH_CELL)
        places = _blend(by_row[:, columns], by_row[:, columns + 1], across[:, None], MESH_CELL) // MESH_CELL**2
        last = np.array(source.shape[::-1], np.int32) - 1
        is_inside = ((places >= -MESH_UNIT // 2) & (places <= last * MESH_UNIT + MESH_UNIT // 2)).all(axis=2)
        first, weights = np.divmod(places.clip(0, last * MESH_UNIT), MESH_UNIT)
        (x0, y0), (x1, y1), (right, below) = (
            np.moveaxis(pairs, 2, 0) for pairs in (first, np.minimum(first + 1, last), weights)
        )
        upper, lower = (_blend(source[y, x0], source[y, x1], right, MESH_UNIT) for y in (y0, y1))
        target[...] = np.where(
            is_inside, (_blend(upper, lower, below, MESH_UNIT) + MESH_UNIT**2 // 2) // MESH_UNIT**2, fill
        )

    def look_up(self, source: Bytes, table: Bytes, target: Bytes) -> None:
        target[...] = table[source]

    def refine_flow(self, before: Bytes, after: Bytes, points: Floats, shifts: Floats) -> Floats:
        wide = _patches(before, points, _FLOW_RADIUS + 1)
        across, down = (wide[:, 1:-1, 2:] - wide[:, 1:-1, :-2]) / 2, (wide[:, 2:, 1:-1] - wide[:, :-2, 1:-1]) / 2
        xx, xy, yy = ((one * other).sum(axis=(1, 2)) for one, other in ((across, across), (across, down), (down, down)))
        xx, yy = xx + _FLOW_DAMPING, yy + _FLOW_DAMPING
        for _ in range(_FLOW_ROUNDS):
            error = wide[:, 1:-1, 1:-1] - _patches(after, points + shifts, _FLOW_RADIUS)
            x, y = (error * across).sum(axis=(1, 2)), (error * down).sum(axis=(1, 2))
            shifts = shifts + np.stack([yy * x - xy * y, xx * y - xy * x], axis=1) / (xx * yy - xy * xy)[:, None]
        return np.asarray(shifts, np.float32)


def _patches(picture: Bytes, centres: Floats, radius: int) -> NDArray[np.float64]:
    """Samples a square round each centre, bilinearly. Beyond the picture, its outermost pixels repeat."""
    last = np.array(picture.shape[::-1]) - 1
    whole, part = np.divmod(centres.astype(np.float64).clip(0, last), 1)
    places = (whole.astype(np.intp)[:, None] + np.arange(-radius, radius + 2)[:, None]).clip(0, last)
    pixels = picture[places[:, :, None, 1], places[:, None, :, 0]].astype(np.float64)
    rows = pixels[:, :, :-1] + np.diff(pixels, axis=2) * part[:, None, None, 0]
    return np.asarray(rows[:, :-1] + np.diff(rows, axis=1) * part[:, None, None, 1])


def _blend(first: NDArray[np.integer], second: NDArray[np.integer], weight: NDArray[np.integer], whole: int) -> Mesh:
    return np.asarray(first * (whole - weight) + second * weight, np.int32)
