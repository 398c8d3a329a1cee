"""Presents every layout of an output in one form: a table with a row for each box."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from annotated_types import Ge, Le, MaxLen

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.records import Floats, Size
from sightd.plugins.protocols import Blob

Strides = Annotated[tuple[Annotated[int, Ge(1), Le(limits.MAX_PICTURE_SIDE)], ...], MaxLen(8)]
"""The pixels per cell of each grid, in the order in which an output joins them. Empty means the usual ones."""

STRIDES = (4, 8, 16, 32, 64, 128)
_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (8, 16, 32, 64, 128))


class Part(NamedTuple):
    blob: Blob
    view: Callable[[Floats], Floats]
    """Reshapes the blob to (anchors, cells, fields), without a copy."""


@dataclass(frozen=True, eq=False)
class Table:
    """A row's fields are those of each part in turn. Rows run through all cells of one anchor, then the next."""

    parts: tuple[Part, ...]
    fields: int
    geometry: Floats
    """Each row has its cell's column and row, the cell's width and height in pixels, and then what a head adds."""

    @property
    def blob(self) -> Blob:
        return self.parts[0].blob

    def beside(self, other: "Table") -> "Table":
        return replace(self, parts=self.parts + other.parts, fields=self.fields + other.fields)


def grid_of(size: Size, stride: int) -> Size:
    """Returns a grid's columns and rows. Padded strides round up."""
    return -(-size[0] // stride), -(-size[1] // stride)


def stride_of(cells: int, size: Size) -> int | None:
    """Returns the stride whose grid has that many cells."""
    return next((stride for stride in STRIDES if _cell_count(size, [stride]) == cells), None)


def pyramid_of(cells: int, size: Size, strides: Sequence[int] = ()) -> Sequence[int] | None:
    """Returns the strides whose grids have that many cells together."""
    return next(
        (pyramid for pyramid in ([strides] if strides else _PYRAMIDS) if _cell_count(size, pyramid) == cells), None
    )


def grid_shape(blob: Blob) -> Size:
    """Returns the columns and rows of a rank-3 grid."""
    rows, columns = (side for axis, side in enumerate(blob.shape) if axis != blob.channel_axis)
    return columns, rows


def coarsest_first(blobs: Sequence[Blob]) -> list[Blob]:
    return sorted(blobs, key=lambda blob: math.prod(blob.shape) // blob.shape[blob.channel_axis])


def grid_table(blob: Blob, size: Size, anchors: int = 1, stride: int | None = None) -> Table:
    """Wraps a rank-3 grid whose channels are anchors x fields. With no stride, its cells divide the input evenly."""
    grid, axis = grid_shape(blob), blob.channel_axis
    fields, order = blob.shape[axis] // anchors, (axis, *(other for other in range(3) if other != axis))
    cell = (stride, stride) if stride else (size[0] / grid[0], size[1] / grid[1])
    part = Part(blob, lambda array: array.transpose(order).reshape(anchors, fields, -1).transpose(0, 2, 1))
    return Table((part,), fields, np.tile(_geometry(grid, cell), (anchors, 1)))


def list_table(
    blob: Blob, size: Size, strides: Sequence[int], anchors: int = 1, *, fields_first: bool = False
) -> Table:
    """Wraps (anchors, cells, fields) in any rank, or (fields, cells).

    With no strides, the boxes are already decoded.
    """
    fields = blob.shape[0 if fields_first else -1]
    part = Part(blob, lambda array: array.T[None] if fields_first else array.reshape(anchors, -1, fields))
    if not strides:
        return Table((part,), fields, np.empty((math.prod(blob.shape) // fields, 0), np.float32))
    geometry = np.concatenate([_geometry(grid_of(size, stride), (stride, stride)) for stride in strides])
    return Table((part,), fields, np.tile(geometry, (anchors, 1)))


def is_fields_first(blob: Blob, size: Size, strides: Sequence[int] = ()) -> bool:
    """Says whether a matrix is (fields, cells). The cells are the side that matches the grids, or else the longer."""
    down, across = (pyramid_of(side, size, strides) is not None for side in blob.shape)
    return across if down != across else blob.shape[0] < blob.shape[1]


def anchorless_tables(
    blobs: Sequence[Blob], size: Size, strides: Sequence[int], *, decoded: bool
) -> list[Table] | None:
    """Wraps one matrix that joins all grids, or a grid for each stride. Returns None for any other layout."""
    if len(blobs) == 1 and len(blobs[0].shape) == 2:
        blob, fields_first = blobs[0], is_fields_first(blobs[0], size, strides)
        cells = blob.shape[fields_first]
        if not (joined := pyramid_of(cells, size, strides)) and not decoded:
            tried = strides or _PYRAMIDS[0]
            raise ModelError(
                f"the output {blob} has {cells} cells, but at {size[0]}x{size[1]} the strides {list(tried)} give "
                f'{_cell_count(size, tried)}; state the right "size" and "strides"',
                "strides",
            )
        return [list_table(blob, size, () if decoded else joined or (), fields_first=fields_first)]
    if decoded or any(len(blob.shape) != 3 for blob in blobs):
        return None
    by_grid = {grid_of(size, stride): stride for stride in strides or STRIDES}
    if any(grid_shape(blob) not in by_grid for blob in blobs):
        return None
    return [grid_table(blob, size, stride=by_grid[grid_shape(blob)]) for blob in blobs]


def _cell_count(size: Size, strides: Sequence[int]) -> int:
    return sum(math.prod(grid_of(size, stride)) for stride in strides)


def _geometry(grid: Size, cell: tuple[float, float]) -> Floats:
    geometry = np.empty((grid[1], grid[0], 4), np.float32)
    geometry[..., 0], geometry[..., 1], geometry[..., 2:] = np.arange(grid[0]), np.arange(grid[1])[:, None], cell
    return geometry.reshape(-1, 4)
