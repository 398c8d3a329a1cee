"""Steps for convolutions that sum integers, their weights, and the choice between those steps and floats."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sightd.backends.native import packing
from sightd.backends.native.conv_job import ConvJob, split_into_blocks
from sightd.backends.native.convolution import FROM_MEMORY, best_winograd, direct_cost, winograd_cost
from sightd.backends.native.int8_loops import rounding_fields
from sightd.backends.native.steps import (
    POINTER_BYTES,
    Fields,
    KernelTable,
    Step,
    Work,
    activation_fields,
    divide_up,
    round_up,
)
from sightd.backends.planning.int8 import Int8Tensor
from sightd.graph import ops
from sightd.graph.int8 import WHOLE_NUMBERS, scaling_of, whole_weights, zero_points_of

_BLOCK_BYTES = 192 << 10
_MAX_BLOCK_PIXELS = 240
# Up to this many input channels, a tap is too short to pay for its pointers.
_FEW_CHANNELS = 32
_WORD_BYTES = 4
# No Winograd form saves this many times the multiplications, once its transforms are counted.
_UNBEATEN_SPEED = 4
# The costs for each value, in the unit of convolution.py.
_DEQUANTIZING = 6.0
_QUANTIZING = 6.0
# A depthwise layer's tap costs about as much as this many of the matrix kernel's multiplications.
_COST_PER_TAP = 12


def is_faster_in_floats(job: ConvJob, table: KernelTable) -> bool:
    """`job` is the layer in floats, which also pays for converting its input and its output."""
    op, speed = job.op, table.dot_rate / job.target.table.lanes
    if table.splits_dots and _has_lowest_weight(op.weights):
        return True
    if speed >= _UNBEATEN_SPEED or op.is_depthwise:
        return False
    plan, outputs = best_winograd(job), job.pixels * round_up(op.out_channels, table.lanes)
    conversions = math.prod(job.input.shape) * _DEQUANTIZING + outputs * _QUANTIZING
    in_integers = outputs * math.prod(op.weights.shape[1:]) / speed + op.weights.size * FROM_MEMORY / table.dot_channels
    return (winograd_cost(plan) if plan else direct_cost(job)) + conversions < in_integers


def _has_lowest_weight(weights: ops.Weights) -> bool:
    """Two products of -128 with -128 overflow the 16 bits that they share. ncnn's activations never reach -128."""
    return bool((whole_weights(weights, weights.read()).min((1, 2, 3)) + zero_points_of(weights) == -128).any())


def int8_step(job: ConvJob, result: Int8Tensor | None) -> Step:
    """Without a `result`, the output is floats."""
    op, table = job.op, job.target.table
    zero_point = (op.input_levels or WHOLE_NUMBERS).zero_point + table.level_offset
    step = (_depthwise_step if op.is_depthwise else _gemm_step)(job, zero_point)
    multipliers, shifts, factor = scaling_of(op)
    slope, activation = 1.0, op.activation
    if isinstance(activation, ops.Leaky) and 0 <= activation.slope <= 1:
        slope, activation = activation.slope, None
    fields: Fields = {
        **step.fields,
        "multipliers": partial(packing.copied, multipliers),
        "shifts": partial(packing.copied, shifts),
        "slope": slope,
        "activation": activation_fields(activation),
        "factor": float(factor),
        "rounding": rounding_fields(result, table) if result else {},
    }
    return replace(step, fields=fields)


def _depthwise_step(job: ConvJob, zero_point: int) -> Step:
    op, table, window, (_, height, width) = job.op, job.target.table, job.op.window, job.output.shape
    pixels = min(table.staged_pixels, round_up(width, table.tile_rows))
    interleaved = ((pixels - 1) * window.stride[1] + window.extent[1] + 1) * table.tile_columns * _WORD_BYTES
    bands = min(height, job.target.tiles_for(_COST_PER_TAP * job.multiplications // _UNBEATEN_SPEED))
    conv: Fields = {
        **job.tensor_fields(),
        "weights": partial(_pack, op.weights, 1, "depthwise", zero_point, table),
        "zeros": partial(packing.filled, table.tile_columns, zero_point, table),
        "pixel_blocks": bands,
    }
    work = Work("depthwise", job.summary(), job.multiplications, op.weights.size * _WORD_BYTES // table.dot_channels)
    scratch = divide_up(window.kernel[0], table.dot_channels) * interleaved
    return Step(
        table, "depthwise", "int8_conv_args", {"conv": conv, "interleaved_bytes": interleaved}, bands, scratch, work
    )


def _gemm_step(job: ConvJob, zero_point: int) -> Step:
    op, table, window = job.op, job.target.table, job.op.window
    inputs, outputs, taps = op.weights.shape[1], op.out_channels // op.groups, math.prod(window.kernel)
    whole_rows = job.input.pixel_stride == inputs <= _FEW_CHANNELS and window.kernel[1] > 1 == window.dilation[1]
    layout, weight_bytes = "rows" if whole_rows else "taps", op.weights.size * _WORD_BYTES // table.dot_channels
    units = divide_up(job.pixels, table.tile_rows)
    pixel_blocks, column_blocks = split_into_blocks(
        rows=units,
        row_blocks=divide_up(job.pixels, _MAX_BLOCK_PIXELS),
        panels=divide_up(outputs, table.tile_columns),
        tiles=divide_up(job.target.tiles_for(job.multiplications // _UNBEATEN_SPEED), op.groups),
        split_columns=weight_bytes > _BLOCK_BYTES,
    )
    conv: Fields = {
        **job.tensor_fields(),
        "weights": partial(_pack, op.weights, op.groups, layout, zero_point, table),
        "zeros": partial(packing.filled, inputs * window.kernel[1], zero_point, table),
        "groups": op.groups,
        "pixel_blocks": pixel_blocks,
        "column_blocks": column_blocks,
        "whole_rows": whole_rows,
    }
    fields: Fields = {"conv": conv}
    if (zero_points := zero_points_of(op.weights)).any():
        ones = ops.Weights.of(np.ones((1, *op.weights.shape[1:]), np.float32))
        fields = {
            **fields,
            "weight_zero_points": partial(packing.copied, zero_points),
            "ones": partial(_pack, ones, 1, layout, zero_point, table),
        }
    block_pixels = divide_up(units, pixel_blocks) * table.tile_rows
    scratch = block_pixels * taps * (POINTER_BYTES + inputs * whole_rows) + table.tile_rows * POINTER_BYTES
    work = Work("gemm", job.summary(), job.multiplications, weight_bytes)
    tiles = op.groups * pixel_blocks * column_blocks
    return Step(table, "conv", "int8_conv_args", fields, tiles, scratch + table.tile_columns, work)


@packing.shared
def _pack(weights: ops.Weights, groups: int, layout: str, zero_point: int, table: KernelTable) -> packing.Packed:
    """kernels.h gives the layout. It takes a panel at a time, so that a large layer is in memory only once."""
    values, zero_points, outputs = weights.read(), zero_points_of(weights), weights.shape[0] // groups
    steps = _steps(values[:1], layout, table).shape[1]
    packed = packing.aligned_bytes(groups * round_up(outputs, table.lanes) * (steps + 1) * _WORD_BYTES).view(np.int32)
    start = 0
    for group in range(groups):
        for first in range(0, outputs, table.tile_columns):
            used = min(table.tile_columns, outputs - first)
            columns, width = slice(group * outputs + first, group * outputs + first + used), round_up(used, table.lanes)
            whole = whole_weights(weights, values, columns).astype(np.int16)
            if zero_points.any():
                whole += zero_points[columns, None, None, None]
            panel = packed[start : (start := start + (steps + 1) * width)].reshape(steps + 1, width)
            panel[0, :used] = whole.sum((1, 2, 3), np.int32) * np.int32(-zero_point)
            panel[1:, :used] = _steps(whole, layout, table).T
            if table.splits_dots:
                pairs = panel[1:].view(np.int16).reshape(-1, table.lanes, 2)
                pairs.reshape(-1, 2, table.lanes)[...] = pairs.transpose(0, 2, 1).copy()
    return packed


def _steps(whole: packing.Packed, layout: str, table: KernelTable) -> NDArray[np.int32]:
    """Returns (output, step), where each word holds the weights that one step multiplies."""
    outputs, _, height, width = whole.shape
    if layout == "depthwise":
        terms = whole.transpose(0, 1, 3, 2).reshape(outputs, width, height)
    else:
        terms = whole.transpose(0, 2, 3, 1).reshape(outputs, height if layout == "rows" else height * width, -1)
    depth = terms.shape[2]
    padded = np.zeros((*terms.shape[:2], round_up(depth, table.dot_channels)), f"i{_WORD_BYTES // table.dot_channels}")
    padded[..., :depth] = terms
    words = padded.view(np.int32)
    return (words.transpose(0, 2, 1) if layout == "depthwise" else words).reshape(outputs, -1)
