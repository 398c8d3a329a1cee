"""The loops of `dewarp` and `equalize` in numpy. `backends.native.pixel_kernels` gives the same bytes, faster."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Bytes

Mesh = NDArray[np.int32]
"""(rows, columns, 2): the source's x and y for every `MESH_CELL`th pixel of the target, and one past its edges."""

MESH_CELL = 8
MESH_UNIT = 256
"""A mesh counts in this many parts of a pixel, from the centre of the first."""
MAX_MESH_PIXELS = 1 << 16
"""Within this, interpolating a mesh cannot overflow."""


class PixelKernels(Protocol):
    """`source` and `target` are single channels, with any strides."""

    def remap(self, source: Bytes, mesh: Mesh, fill: int, target: Bytes) -> None:
        """Interpolates the mesh and then the source, both bilinearly. What lies outside the source is `fill`."""

    def look_up(self, source: Bytes, table: Bytes, target: Bytes) -> None:
        """`table` has 256 entries."""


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


def _blend(first: NDArray[np.integer], second: NDArray[np.integer], weight: NDArray[np.integer], whole: int) -> Mesh:
    return np.asarray(first * (whole - weight) + second * weight, np.int32)
