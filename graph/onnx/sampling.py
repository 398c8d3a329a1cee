"""Converts the operators that read a grid between its pixels."""

import math
from functools import partial

import numpy as np

from sightd.graph import ops
from sightd.graph.composites.indexing import index_range
from sightd.graph.onnx.calls import Call, Converter, UnsupportedError
from sightd.graph.onnx.sliding import on_grids
from sightd.graph.onnx.values import FLOAT, Array, Value, foldable
from sightd.graph.symbolic import ShapeError


def _is_old_form(call: Call) -> bool:
    return call.opset < 11 or call.node.kind == "Upsample"


def _new_sides(call: Call) -> dict[int, tuple[int, float]]:
    """Returns the new side and the scale of each axis."""
    x = call[0]
    axes = list(map(x.axis, call.integers("axes") or range(x.rank)))
    if _is_old_form(call) or not (sizes := call.integers("sizes", 3)):
        scales = call.reals("scales", 1 if _is_old_form(call) else 2)
        sizes = tuple(int(np.float32(x.shape[axis] * scale)) for axis, scale in zip(axes, scales, strict=True))
    else:
        scales = tuple(size / x.shape[axis] for axis, size in zip(axes, sizes, strict=True))
        if (policy := call.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")) != "stretch":
            scales = (min(scales) if policy == "not_larger" else max(scales),) * len(axes)
            sizes = tuple(int(x.shape[axis] * scales[0] + 0.5) for axis in axes)
    return dict(zip(axes, zip(sizes, scales, strict=True), strict=True))


def _positions(call: Call, old: int, new: int, scale: float) -> Array:
    """Returns where each new pixel lies among the old ones. Float32's rounding decides some nearest pixels."""
    places, factor, half = index_range(new).astype(np.float32), np.float32(scale), np.float32(0.5)
    modes = "half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"
    mode = call.choice("coordinate_transformation_mode", *modes, "tf_half_pixel_for_nn")
    if _is_old_form(call) or mode == "asymmetric":
        return places / factor
    if new == 1 and mode in ("pytorch_half_pixel", "align_corners"):
        return places
    if mode == "align_corners":
        return places * np.float32(old - 1) / np.float32(new - 1)
    shift = old / 2 * (1 - new / (old * scale)) if mode == "half_pixel_symmetric" else 0
    return (places + half) / factor + np.float32(shift if mode == "tf_half_pixel_for_nn" else shift - 0.5)


def _nearest(call: Call, positions: Array, old: int) -> Array:
    mode = call.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    shift = 0 if _is_old_form(call) else {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(mode, 0)
    rounded = np.ceil if mode in ("round_prefer_floor", "ceil") and not _is_old_form(call) else np.floor
    return np.asarray(rounded(positions + shift).clip(0, old - 1), np.int64)


def _blend(call: Call, positions: Array, old: int, scale: float, axis: int) -> ops.Resample:
    is_cubic, antialias = call.attribute("mode", str) == "cubic", call.integer("antialias", 0)
    narrowing = min(scale, 1) if antialias else 1
    reach = math.ceil((2 if is_cubic else 1) / narrowing)
    foldable([len(positions), 2 * reach])
    taps = np.floor(positions)[:, None] + np.arange(1 - reach, reach + 1)
    distance, a = abs(taps - positions[:, None]) * narrowing, call.real("cubic_coeff_a", -0.75)
    if is_cubic:
        near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, a * (distance - 1) * (distance - 2) ** 2
        weights = np.where(distance <= 1, near, far * (distance < 2))
    else:
        weights = np.maximum(1 - distance, 0)
    if call.integer("exclude_outside", 0):
        weights *= (taps >= 0) & (taps < old)
    weights /= weights.sum(axis=1, keepdims=True)
    return ops.Resample(axis, np.nan_to_num(taps).clip(0, old - 1).astype(np.int32), weights.astype(np.float32))


def _resize(call: Call) -> Value:
    x, is_nearest = call[0], call.choice("mode", "nearest", "linear", "cubic") == "nearest"
    changes = {
        axis: (_positions(call, x.shape[axis], new, scale), scale)
        for axis, (new, scale) in _new_sides(call).items()
        if (new, scale) != (x.shape[axis], 1)
    }
    if not is_nearest:
        for axis, (positions, scale) in reversed(changes.items()):
            x = call.computed(x).along(axis, partial(_blend, call, positions, x.shape[axis], scale))
        return x
    picks = {axis: _nearest(call, positions, x.shape[axis]) for axis, (positions, _) in changes.items()}
    factors = {axis: len(picked) // x.shape[axis] for axis, picked in picks.items()}
    repeats = (np.array_equal(picks[axis], np.arange(x.shape[axis]).repeat(factors[axis])) for axis in picks)
    if not x.is_constant and x.rank == 4 and set(picks) == {2, 3} and all(repeats):
        return on_grids(call, x, lambda grid: grid.apply(ops.Upsample((factors[2], factors[3]))))
    for axis, picked in picks.items():
        x = x.take(axis, picked)
    return x


def _taps(call: Call, coordinates: Value, side: int) -> tuple[Value, Value]:
    """Returns the pixels to read along one axis and their weights, each as (batch, taps, points)."""
    span = side - 1 if call.integer("align_corners", 0) else side
    positions = coordinates * (span / 2) + (side - 1) / 2
    if call.choice("padding_mode", "zeros", "border") == "border":
        positions = positions.apply(ops.Clip(0, side - 1))
    if call.choice("mode", "linear", "bilinear", "nearest") == "nearest":
        taps, weights = positions.math("round"), Value.of(1, FLOAT)
    else:
        before, second = positions.math("floor"), Value.of([[0], [1]], FLOAT)
        taps, weights = before + second, (positions - before) * (second * 2 - 1) + (Value.of(1, FLOAT) - second)
    inside = taps.apply(ops.Clip(0, side - 1))
    return inside, weights * inside.combine("equal", taps)


def _grid_sample(call: Call) -> Value:
    x, grid = call.computed(call[0]), call.computed(call[1])
    if x.rank != 4:
        raise UnsupportedError(f"over {x.rank - 2} axes")
    batch, channels, height, width = x.shape
    if grid.rank != 4 or (grid.shape[0], grid.shape[3]) != (batch, 2):
        raise ShapeError("its grid must be (batch, height, width, 2)")
    points = grid.shape[1] * grid.shape[2]
    across, down = (grid.slice(3, axis, axis + 1).reshape(batch, 1, points) for axis in (0, 1))
    columns, column_weights = (part.reshape(batch, 1, -1, points) for part in _taps(call, across, width))
    rows, row_weights = (part.reshape(batch, -1, 1, points) for part in _taps(call, down, height))
    pixels = x.reshape(batch, channels, -1).gather(2, (rows * width + columns).reshape(batch, 1, -1))
    terms = pixels * (row_weights * column_weights).reshape(batch, 1, -1)
    return terms.reshape(batch, channels, -1, points).reduce("add", [2]).reshape(batch, channels, *grid.shape[1:3])


CONVERTERS: dict[str, Converter] = {"GridSample": _grid_sample, "Resize": _resize, "Upsample": _resize}
