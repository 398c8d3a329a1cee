"""Layers that give a grid another height and width, one axis at a time."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from sightd.graph import ops
from sightd.graph.composites.indexing import Side, index_range, resolve
from sightd.graph.output_shapes import with_side
from sightd.graph.symbolic import Composite, ShapeError, Stride, Tensor, show

_CUBIC_SHARPNESS = -0.75


@dataclass(frozen=True)
class Resize(Composite):
    """Resizes a grid. A vector is broadcast over a grid, and a matrix is resized in its width alone."""

    method: Literal["nearest", "linear", "cubic"]
    scales: tuple[float, float] = (1.0, 1.0)
    size: tuple[Side, Side] | None = None
    """If this is set, the scales are ignored."""
    align_corners: bool = False

    @property
    def stride(self) -> Stride:
        down, across = (1 / Fraction(scale).limit_denominator(1000) for scale in self.scales)
        return down, across

    @property
    def keeps_channels(self) -> bool:
        return True

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        if x.rank > 3:
            raise ShapeError(f"it cannot resize the four axes of {show(x.shape)}")
        grid = x.reshape(*x.shape, 1, 1) if x.rank == 1 else x.reshape(-1, 1, x.shape[1]) if x.rank == 2 else x
        if self.size:
            height, width = resolve(self.size, (x, *others))
        else:
            height, width = map(int, np.array(self.scales, np.float32) * np.array(grid.shape[1:], np.float32))
        if x.rank == 2:
            return self._resized(grid, 1, width).reshape(-1, width)
        return self._resized(grid, height, width)

    def _resized(self, grid: Tensor, height: int, width: int) -> Tensor:
        _, old_height, old_width = grid.shape
        if (old_height, old_width) == (height, width):
            return grid
        if self.method != "nearest":
            for axis, old, new in ((2, old_width, width), (1, old_height, height)):
                # As in ncnn, only the cubic form applies a scale that is too small to change the side.
                grid = grid if old == new and self.method == "linear" else grid.apply(self._blend(axis, old, new))
            return grid
        rows, columns = (
            self._nearest(old_height, height, self.scales[0]),
            self._nearest(old_width, width, self.scales[1]),
        )
        if (down := _repeats(rows, old_height)) and (across := _repeats(columns, old_width)):
            return grid.apply(ops.Upsample((down, across)))
        return grid.take(2, columns).take(1, rows)

    def _nearest(self, old: int, new: int, scale: float) -> ops.Indices:
        # Computed in float32, whose rounding decides some of the indices.
        step = np.float32(old) / np.float32(max(new, 1)) if self.size else np.float32(1) / np.float32(scale)
        return np.minimum((index_range(new).astype(np.float32) * step).astype(np.int32), old - 1)

    def _blend(self, axis: int, old: int, new: int) -> ops.Resample:
        positions = index_range(new)
        step = old / new if self.size else 1 / self.scales[axis - 1]
        centres = positions * ((old - 1) / max(new - 1, 1)) if self.align_corners else (positions + 0.5) * step - 0.5
        taps = np.floor(centres)[:, None] + ((0, 1) if self.method == "linear" else (-1, 0, 1, 2))
        distance = abs(taps - centres[:, None])
        if self.method == "linear":
            weights = 1 - distance
        else:
            a = _CUBIC_SHARPNESS
            weights = np.where(
                distance <= 1,
                ((a + 2) * distance - (a + 3)) * distance**2 + 1,
                a * (distance - 1) * (distance - 2) ** 2,
            )
        return ops.Resample(axis, taps.clip(0, old - 1).astype(np.int32), weights.astype(np.float32))


def _repeats(indices: ops.Indices, old: int) -> int:
    """Returns n if the indices repeat each position n times in order, and 0 otherwise."""
    if len(indices) % old:
        return 0
    count = len(indices) // old
    return count if np.array_equal(indices, np.arange(len(indices)) // count) else 0


@dataclass(frozen=True)
class AdaptivePool(Composite):
    """Pools to a given height and width. A side of None stays as it is."""

    function: Literal["max", "mean"]
    size: tuple[int | None, int | None]

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        for axis, old, new in zip((1, 2), x.grid()[1:], self.size, strict=True):
            if new in (None, old):
                continue
            positions = index_range(new or 0).astype(np.int64)[:, None]
            starts, stops = positions * old // len(positions), -(-(positions + 1) * old // len(positions))
            taps = starts + index_range(int((stops - starts).max()))
            indices = np.minimum(taps, stops - 1).astype(np.int32)
            if self.function == "mean":
                x = x.apply(ops.Resample(axis, indices, ((taps < stops) / (stops - starts)).astype(np.float32)))
            else:
                windows = x.take(axis, indices.flat).reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
                x = windows.apply(ops.Reduce("max", axis + 1)).reshape(*with_side(x.shape, axis, len(positions)))
        return x
