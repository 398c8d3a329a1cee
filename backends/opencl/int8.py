"""The launches that compute with int8 tensors, and their weights. Moving such a tensor takes the usual kernels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.backends.opencl import loops, packing
from sightd.backends.opencl.job import Job, Product, is_aligned
from sightd.backends.opencl.launch import Defines, Launch, activation_of, group_for, types_of
from sightd.backends.opencl.windows import sizes_of
from sightd.backends.planning.int8 import ALL_LEVELS, Int8Tensor
from sightd.backends.planning.views import TensorView
from sightd.graph import ops
from sightd.graph.int8 import WHOLE_NUMBERS, scaling_of, whole_weights, zero_points_of

_ROWS = 4
_GROUP_WIDTH, _GROUP_ITEMS = 16, 64


def _table(result: Int8Tensor | None, scale: float, inputs: Sequence[Int8Tensor] = (), rank: int = 1) -> TensorView:
    """levels.h gives the layout."""
    rounding, table = (result.rounding, result.table) if result else (None, None)
    pairs = [(scale, rounding.zero_point if isinstance(rounding, ops.Quantized) else 0)]
    pairs += [(tensor.levels.scale, tensor.levels.zero_point) for tensor in inputs]
    entries = [ALL_LEVELS if table is None else table, np.array(pairs, np.float32).view(np.int32).ravel()]
    return packing.table(np.concatenate(entries).astype(np.int32)[None], 0, rank)


def elementwise(
    op: ops.Op,
    result: Int8Tensor | None,
    inputs: Sequence[Int8Tensor],
    sources: Sequence[TensorView],
    output: TensorView,
) -> Launch:
    """Quantizes, dequantizes, looks up, adds or multiplies. `inputs` is empty where the source is floats."""
    scale, rounding = 1.0, result and result.rounding
    if not result:
        function = "dequantized(x, table, 1)"
    elif isinstance(rounding, ops.Quantize):
        scale, function = float(rounding.scale.read()[0]), "rounded_away(x * scale_of(table, 0), table)"
    elif isinstance(rounding, ops.Quantized):
        value = "x"
        if isinstance(op, ops.Binary):
            value = f"dequantized(x, table, 1) {'+' if op.function == 'add' else '*'} dequantized(y, table, 2)"
        scale, function = rounding.scale, f"rounded_even(quotient({value}, (floats)(scale_of(table, 0))), table)"
    else:
        function = "looked_up(x, table)"
    return loops.with_table(function, _table(result, scale, inputs, len(output.shape)), sources, output)


def window(job: Job, source: Int8Tensor, result: Int8Tensor | None) -> Launch:
    op, product = job.op, Product.of(job, 0)
    defines: Defines = {**types_of(job.source, job.output), "INPUT_ALIGNED": is_aligned(product.channels, job.source)}
    items, kernel = (product.column_quads, product.rows, 1), "int8_sliding"
    constants: tuple[TensorView | None, ...]
    if isinstance(op, ops.MaxPool):
        defines = {**defines, "POOLS": True, "ACTIVATION": "x", "ROUNDING": "x"}
        padding, constants = -128, (None, None, None)
    else:
        rounding = {type(None): "x", ops.Quantize: "rounded_away(x, table)", ops.Quantized: "rounded_even(x, table)"}
        defines = {**defines, "ACTIVATION": activation_of(op.activation), "ROUNDING": rounding[type(op.rounding)]}
        taps, columns = math.prod(op.window.kernel), (product.batches, product.column_quads, 4, 4)
        if op.is_depthwise:
            defines = {**defines, "POOLS": False}
            weights = packing.constant(_fill_depthwise, (taps, 4 * product.column_quads), 1, op.weights)
        else:
            defines = {**defines, "ROWS": _ROWS, "HAS_ZERO_POINTS": bool(zero_points_of(op.weights).any())}
            items, kernel = (product.column_quads, math.ceil(product.rows / _ROWS), product.batches), "int8_conv"
            shape = product.batches, taps, product.channel_quads, product.column_quads, 4, 4
            weights = packing.constant(_fill_matrices, shape, 1, op.weights)
        table = _table(result, float(scaling_of(op).factor))
        padding, constants = source.levels.zero_point, (weights, packing.constant(_fill_columns, columns, 4, op), table)
    sizes, group = {**sizes_of(job, product, 1), "padding": padding}, group_for(items[0], _GROUP_WIDTH, _GROUP_ITEMS)
    return Launch(kernel, defines, sizes, (job.source, *constants, job.output), items, group)


def _stored(weights: ops.Weights) -> NDArray[np.int8]:
    whole = whole_weights(weights, weights.read()) + zero_points_of(weights).astype(np.float32)[:, None, None, None]
    return whole.astype(np.int8)


def _fill_depthwise(packed: NDArray[np.int8], weights: ops.Weights) -> None:
    packed[:, : weights.shape[0]] = _stored(weights).reshape(weights.shape[0], -1).T


def _fill_matrices(packed: NDArray[np.int8], weights: ops.Weights) -> None:
    groups, taps, input_quads, output_quads = packed.shape[:4]
    values = _stored(weights).reshape(groups, -1, weights.shape[1], taps)
    padded = np.zeros((groups, 4 * output_quads, 4 * input_quads, taps), np.int8)
    padded[:, : values.shape[1], : values.shape[2]] = values
    packed[...] = padded.reshape(groups, output_quads, 4, input_quads, 4, taps).transpose(0, 5, 3, 1, 2, 4)


def _fill_columns(packed: NDArray[Any], op: ops.Conv) -> None:
    """int8_window.h names the vectors. The first sums undo what the input's zero point will add."""
    (groups, quads), (multipliers, shifts, _) = packed.shape[:2], scaling_of(op)
    totals = whole_weights(op.weights, op.weights.read()).sum((1, 2, 3), np.float64)
    first_sums = (totals * -(op.input_levels or WHOLE_NUMBERS).zero_point).astype(np.int32)
    vectors = np.stack([first_sums, multipliers.view(np.int32), shifts.view(np.int32), zero_points_of(op.weights)])
    padded = np.zeros((len(vectors), groups, 4 * quads), np.int32)
    padded[..., : op.out_channels // groups] = vectors.reshape(len(vectors), groups, -1)
    packed.view(np.int32)[...] = padded.reshape(len(vectors), groups, quads, 4).transpose(1, 2, 0, 3)
