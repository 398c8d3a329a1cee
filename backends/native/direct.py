"""Steps that multiply every weight with every pixel: the indirect matrix kernel, and depthwise convolution."""

import math
from dataclasses import replace
from functools import partial

from sightd.backends.native import packing
from sightd.backends.native.conv_job import ConvJob, split_into_blocks
from sightd.backends.native.sliding import sliding_step
from sightd.backends.native.steps import POINTER_BYTES, Fields, Step, Work, divide_up, round_up
from sightd.graph import ops

# What a tile reads again for each panel should stay in a core's share of the second-level cache.
_BLOCK_BYTES = 192 << 10
_MAX_BLOCK_PIXELS = 384
# Each weight that is loaded from memory should be used for this many pixels.
_MIN_BLOCK_PIXELS = 84
# Below this many input channels, a tap is too short to pay for its pointers.
_FEW_CHANNELS = 8
# As MOST_SLIDING_ROWS in depthwise.inc.
SLIDING_ROWS = 2


def depthwise_step(job: ConvJob) -> Step:
    table = job.target.table
    # Each output has one input channel, and the panels are one vector wide.
    weights = partial(packing.pack_dense, job.op.weights, 1, replace(table, tile_columns=table.lanes))
    step = sliding_step("depthwise", job.op.window, job.input, job.output, 0, job.target)
    work = Work("depthwise", job.summary(), job.multiplications, job.op.weights.size * table.value_bytes)
    fields = {**step.fields, **job.common_fields(), "weights": weights, "slides": _can_slide(job.op.window)}
    if fields["slides"]:
        row = job.input.shape[2] * job.input.strides[2] + job.input.shape[0]
        fields["padding"] = partial(packing.zeros, (row,), table)
    return replace(step, fields=fields, scratch_bytes=depthwise_scratch(job, step.scratch_bytes), work=work)


def _can_slide(window: ops.Window) -> bool:
    is_common = window.kernel in ((3, 3), (5, 5)) and window.stride in ((1, 1), (2, 2)) and window.dilation == (1, 1)
    return is_common and max(window.padding) < window.kernel[0]


def depthwise_scratch(job: ConvJob, table_bytes: int) -> int:
    table = job.target.table
    stage_bytes = SLIDING_ROWS * job.output.shape[2] * table.lanes * table.value_bytes
    return stage_bytes if _can_slide(job.op.window) else table_bytes


def _reads_whole_rows(job: ConvJob) -> bool:
    inputs, window = job.input.shape[0] // job.op.groups, job.op.window
    return inputs == job.input.pixel_stride and inputs < _FEW_CHANNELS and window.kernel[1] > 1 == window.dilation[1]


def gemm_scratch(job: ConvJob, pixels: int) -> int:
    spare = job.input.shape[0] * job.target.table.value_bytes if _reads_whole_rows(job) else 0
    return pixels * math.prod(job.op.window.kernel) * (POINTER_BYTES + spare)


def gemm_step(job: ConvJob) -> Step:
    op, target, table, window = job.op, job.target, job.target.table, job.op.window
    inputs, outputs, taps = job.input.shape[0] // op.groups, op.out_channels // op.groups, math.prod(window.kernel)
    weight_bytes = op.groups * taps * inputs * round_up(outputs, table.lanes) * table.value_bytes
    fresh_bytes = table.value_bytes * inputs * min(taps, math.prod(window.stride))
    block_pixels = min(max(_BLOCK_BYTES // fresh_bytes, _MIN_BLOCK_PIXELS), _MAX_BLOCK_PIXELS)
    pixel_blocks, column_blocks = split_into_blocks(
        rows=job.pixels,
        row_blocks=divide_up(job.pixels, block_pixels),
        panels=divide_up(outputs, table.tile_columns),
        tiles=divide_up(target.tiles_for(job.multiplications), op.groups),
        split_columns=weight_bytes > _BLOCK_BYTES,
    )
    fields: Fields = {
        **job.common_fields(),
        "weights": partial(packing.pack_dense, op.weights, op.groups, table),
        "zeros": partial(packing.filled, inputs * window.kernel[1], 0, table),
        "groups": op.groups,
        "pixel_blocks": pixel_blocks,
        "column_blocks": column_blocks,
        "whole_rows": _reads_whole_rows(job),
    }
    work = Work("gemm", job.summary(), job.multiplications, weight_bytes)
    scratch = gemm_scratch(job, divide_up(job.pixels, pixel_blocks))
    return Step(table, "conv", "conv_args", fields, op.groups * pixel_blocks * column_blocks, scratch, work)
