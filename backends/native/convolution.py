"""Picks a kernel for each convolution, and cuts its work into tiles."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sightd.backends.native import packing
from sightd.backends.native.packing import WINOGRAD_POSITIONS
from sightd.backends.native.sliding import sliding_step
from sightd.backends.native.steps import (
    FLOAT_BYTES,
    POINTER_BYTES,
    Fields,
    Step,
    Target,
    activation_fields,
    divide_up,
    round_up,
    tensor_fields,
    window_fields,
)
from sightd.backends.native.views import View
from sightd.graph import ops

# What a tile reads again for each panel should stay in a core's share of the second-level cache.
_BLOCK_BYTES = 192 << 10
_MOST_BLOCK_PIXELS = 384
# Each weight that comes from memory should meet this many pixels.
_LEAST_BLOCK_PIXELS = 84
# Below this many input channels, a tap is too short to pay for its pointers.
_FEW_CHANNELS = 8
# float32 holds every whole number up to 2**24, so a sum of this many int8 products is exact in it.
_EXACT_FLOAT_TERMS = (1 << 24) // (128 * ops.INT8_LIMIT)

_PATCH = 4
_WINOGRAD_LEAST_CHANNELS = 16
# Transformed weights are four times as large. With fewer patches, a board's memory cannot feed them.
_WINOGRAD_LEAST_PATCHES = 24
# Weights up to this size stay cached, so small blocks may each transform their own input.
_WINOGRAD_CACHED_BYTES = 1536 << 10
_WINOGRAD_OWN_PATCHES = 24
_WINOGRAD_SHARED_PATCHES = 60
_WINOGRAD_GROUP_COLUMNS = 32


@dataclass(frozen=True)
class ConvJob:
    op: ops.Conv
    input: View
    output: View
    residual: View | None
    target: Target
    writes_words: bool

    @property
    def pixels(self) -> int:
        return self.output.shape[1] * self.output.shape[2]

    @property
    def patches(self) -> int:
        return divide_up(self.output.shape[1], _PATCH) * divide_up(self.output.shape[2], _PATCH)

    def epilogue(self) -> Fields:
        op = self.op
        bias = partial(packing.pack_bias, op.bias, op.out_channels)
        residual = tensor_fields(self.residual) if self.residual else {}
        if isinstance(op.activation, ops.Leaky | None) and not op.quantization and not op.residual_first:
            return {"bias": bias, "slope": op.activation.slope if op.activation else 1, "residual": residual}
        finishing: dict[str, Any] = {
            "activation": activation_fields(op.activation),
            "residual": residual,
            "residual_first": op.residual_first,
            "writes_words": self.writes_words,
        }
        if quantization := op.quantization:
            multipliers = ops.Weights((op.out_channels,), partial(quantization.multipliers, op.out_channels))
            finishing |= {"scale": partial(packing.plain, multipliers), "shift": bias}
            bias = partial(packing.pack_bias, None, op.out_channels)
        if op.output_scale:
            finishing["output_scale"] = partial(packing.plain, op.output_scale)
        return {"bias": bias, "slope": 1, "is_staged": True, "finishing": finishing}

    def dense_fields(self) -> Fields:
        zero_count = max(self.op.in_channels * self.op.window.kernel[1], self.target.tile_columns)
        return {
            "input": tensor_fields(self.input),
            "output": {**tensor_fields(self.output), "channels": self.op.out_channels},
            "window": window_fields(self.op.window),
            "epilogue": self.epilogue(),
            "zeros": partial(packing.filled, zero_count, 0),
        }


def _is_depthwise(op: ops.Conv) -> bool:
    return op.groups == op.in_channels == op.out_channels


def multiplies_words(op: ops.Conv) -> bool:
    """A depthwise sum has no neighbouring channels to fill a word with, and is short enough for floats."""
    return bool(op.quantization) and not (_is_depthwise(op) and math.prod(op.window.kernel) <= _EXACT_FLOAT_TERMS)


def fits_depthwise(job: ConvJob) -> bool:
    return _is_depthwise(job.op) and not multiplies_words(job.op)


def fits_winograd(job: ConvJob) -> bool:
    op, window = job.op, job.op.window
    return (
        (window.kernel, window.stride, window.dilation, op.groups) == ((3, 3), (1, 1), (1, 1), 1)
        and not op.quantization
        and min(op.in_channels, op.out_channels) >= _WINOGRAD_LEAST_CHANNELS
        and job.patches >= _WINOGRAD_LEAST_PATCHES
        and job.patches * WINOGRAD_POSITIONS < job.pixels * 9 / 2
    )


def depthwise(job: ConvJob) -> Iterator[Step]:
    fields: Fields = {
        "epilogue": job.epilogue(),
        # One input channel for each output, in panels that are one vector wide.
        "weights": partial(packing.pack_dense, job.op.weights, 1, job.target.lanes, job.target.lanes),
    }
    yield sliding_step("depthwise", job.op.window, job.input, job.output, 0, job.target, fields)


def gemm(job: ConvJob) -> Iterator[Step]:
    op, target, window = job.op, job.target, job.op.window
    inputs, taps = job.input.shape[0] // op.groups, window.kernel[0] * window.kernel[1]
    whole_rows = inputs < _FEW_CHANNELS and window.kernel[1] > 1 and window.dilation[1] == 1
    whole_rows = whole_rows and job.input.pixel_stride == inputs

    fresh_bytes = FLOAT_BYTES * inputs * min(taps, window.stride[0] * window.stride[1])
    block_pixels = min(max(_BLOCK_BYTES // fresh_bytes, _LEAST_BLOCK_PIXELS), _MOST_BLOCK_PIXELS)
    pixel_blocks, column_blocks = _cut(
        rows=job.pixels,
        row_blocks=divide_up(job.pixels, block_pixels),
        panels=divide_up(op.out_channels // op.groups, target.tile_columns),
        tiles=divide_up(target.tiles_for(op.weights.size * job.pixels), op.groups),
        split_columns=op.weights.size * FLOAT_BYTES > _BLOCK_BYTES,
    )
    panels = op.weights, op.groups, target.lanes, target.tile_columns
    words = target.word_values, target.splits_weight_words
    weights = partial(packing.pack_words, *panels, *words) if op.quantization else partial(packing.pack_dense, *panels)
    fields: Fields = {
        **job.dense_fields(),
        "weights": weights,
        "groups": op.groups,
        "pixel_blocks": pixel_blocks,
        "column_blocks": column_blocks,
        "whole_rows": whole_rows,
    }
    per_tap = POINTER_BYTES + (inputs * FLOAT_BYTES if whole_rows else 0)
    scratch = divide_up(job.pixels, pixel_blocks) * taps * per_tap
    yield Step(
        "conv_int8" if op.quantization else "conv",
        "conv_args",
        fields,
        op.groups * pixel_blocks * column_blocks,
        scratch,
    )


def winograd(job: ConvJob) -> Iterator[Step]:
    op, target = job.op, job.target
    columns = _WINOGRAD_GROUP_COLUMNS
    # One cache line more than the channels, so that positions do not all fall into one cache set.
    position_stride = round_up(op.in_channels, packing.SLACK_FLOATS) + packing.SLACK_FLOATS
    transformed_weights = op.in_channels * op.out_channels * WINOGRAD_POSITIONS
    shares_input = transformed_weights * FLOAT_BYTES > _WINOGRAD_CACHED_BYTES
    patch_blocks, column_blocks = _cut(
        rows=job.patches,
        row_blocks=divide_up(job.patches, _WINOGRAD_SHARED_PATCHES if shares_input else _WINOGRAD_OWN_PATCHES),
        panels=divide_up(op.out_channels, columns),
        tiles=target.tiles_for(transformed_weights * job.patches),
        split_columns=shares_input,
    )
    fields = {
        **job.dense_fields(),
        "weights": partial(packing.pack_winograd, op.weights, target.lanes, target.tile_columns, columns),
        "position_stride": position_stride,
        "patch_blocks": patch_blocks,
        "column_blocks": column_blocks,
        "group_columns": columns,
    }
    floats_per_patch = WINOGRAD_POSITIONS * columns + target.lanes
    if shares_input:
        fields["transformed"] = View.new((position_stride, job.patches, WINOGRAD_POSITIONS))
        yield Step("winograd_input", "winograd_args", fields, divide_up(job.output.shape[1], _PATCH))
    else:
        floats_per_patch += WINOGRAD_POSITIONS * position_stride
    scratch = divide_up(job.patches, patch_blocks) * (floats_per_patch * FLOAT_BYTES + POINTER_BYTES)
    yield Step("winograd", "winograd_args", fields, patch_blocks * column_blocks, scratch)


def _cut(*, rows: int, row_blocks: int, panels: int, tiles: int, split_columns: bool) -> tuple[int, int]:
    """Blocks of rows and of columns that give about `tiles` tiles. Large weights are shared out by column."""
    if row_blocks >= 2 * tiles:
        return row_blocks, 1
    if not split_columns:
        return min(rows, round_up(row_blocks, tiles)), 1
    column_blocks = min(panels, tiles)
    return min(rows, max(row_blocks, tiles // column_blocks)), column_blocks


class Rule(NamedTuple):
    fits: Callable[[ConvJob], bool]
    lower: Callable[[ConvJob], Iterator[Step]]


CONV_RULES = (Rule(fits_depthwise, depthwise), Rule(fits_winograd, winograd), Rule(lambda _: True, gemm))


def convolution_steps(job: ConvJob) -> Iterator[Step]:
    return next(rule for rule in CONV_RULES if rule.fits(job)).lower(job)
