"""Winograd's forms, their weights and their steps. csrc/transforms.inc has the arithmetic."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from sightd.backends.native import packing
from sightd.backends.native.conv_job import ConvJob, split_into_blocks
from sightd.backends.native.steps import KernelTable, Step, Work, divide_up, round_up
from sightd.backends.planning.views import TensorView
from sightd.core.records import Floats
from sightd.graph.memory import ALIGNMENT
from sightd.graph.ops import Weights

_POINTS = {1: (1.0,), 2: (math.sqrt(0.5), math.sqrt(2)), 3: (0.5, 1.0, 2.0)}
# Beyond this many points, the transforms magnify the rounding of fp16 too much.
_MAX_FP16_POINTS = 6

Schedule = Literal["local", "shared", "live"]
"""How a Winograd convolution is divided into tiles.

local: each tile transforms a few patches, and multiplies them with all the transformed weights.

shared: the input is transformed first, and the tiles divide the weights among them.

live: like shared, but the weights are stored untransformed, and each block is transformed when it is used.
Transformed, a deep layer's weights are several times as large, and a board would wait for its memory.
"""

_LOCAL_BYTES = 256 << 10
_MAX_PATCHES = {"local": 24, "shared": 60, "live": 100}


@dataclass(frozen=True)
class Form:
    name: str
    outputs: int
    taps: int
    stride: int = 1

    @property
    def span(self) -> int:
        """The number of inputs that a patch reads along one axis, which is also its number of products."""
        return (self.outputs - 1) * self.stride + self.taps

    @property
    def points(self) -> int:
        return self.span if self.stride == 1 else self.outputs + 1

    @property
    def weight_span(self) -> int:
        return self.points + self.stride - 1


FORMS = (
    Form("f2_3", 2, 3),
    Form("f4_3", 4, 3),
    Form("f5_3", 5, 3),
    Form("f6_3", 6, 3),
    Form("f4_5", 4, 5),
    Form("f4_3_halving", 4, 3, 2),
)


def forms_for(job: ConvJob) -> Iterator[Form]:
    op, window = job.op, job.op.window
    if op.groups == 1 and window.dilation == (1, 1):
        for form in FORMS:
            precise = form.points <= _MAX_FP16_POINTS or not job.target.table.is_fp16
            if precise and (window.kernel, window.stride) == ((form.taps,) * 2, (form.stride,) * 2):
                yield form


@dataclass(frozen=True)
class Winograd:
    job: ConvJob
    form: Form
    schedule: Schedule

    @property
    def packing(self) -> str:
        """Plans with the same packing read the same array of weights."""
        return "live" if self.schedule == "live" else self.form.name

    @property
    def patches(self) -> int:
        return math.prod(divide_up(side, self.form.outputs) for side in self.job.output.shape[1:])

    @property
    def columns(self) -> int:
        return round_up(self.job.op.out_channels, self.job.target.table.tile_columns)

    @property
    def computed_columns(self) -> int:
        """The second half of the last panel is skipped if it is empty."""
        return round_up(self.job.op.out_channels, self.job.target.table.tile_columns // 2)

    @property
    def stored_weights(self) -> int:
        side = self.form.taps if self.schedule == "live" else self.form.weight_span
        return side**2 * self.job.op.in_channels * self.columns

    @property
    def multiplications(self) -> int:
        return self.patches * self.form.span**2 * self.job.op.in_channels * self.computed_columns

    @property
    def patch_blocks(self) -> int:
        """The number of blocks that the patches are split into when there is one thread."""
        max_patches, table = _MAX_PATCHES[self.schedule], self.job.target.table
        if self.schedule == "local":
            fitting = _LOCAL_BYTES // (self.form.span**2 * self.job.op.in_channels * table.value_bytes)
            max_patches = max(2, min(max_patches, fitting) // table.tile_rows) * table.tile_rows
        return divide_up(self.patches, max_patches)

    def steps(self) -> Iterator[Step]:
        job, form, table = self.job, self.form, self.job.target.table
        is_live, is_local, positions = self.schedule == "live", self.schedule == "local", form.span**2
        patch_blocks, column_blocks = split_into_blocks(
            rows=self.patches,
            row_blocks=self.patch_blocks,
            panels=self.columns // table.tile_columns,
            tiles=job.target.tiles_for(self.multiplications),
            split_columns=not is_local,
        )
        rows, line = divide_up(self.patches, patch_blocks), ALIGNMENT // table.value_bytes
        inputs = round_up(job.op.in_channels, table.lanes)
        depth_block = min(inputs, table.live_depth) if is_live else inputs
        # Use an odd number of cache lines, so that positions do not all fall into one cache set.
        position_stride = (divide_up((rows if is_local else self.patches) * depth_block, line) | 1) * line
        transformed = divide_up(inputs, depth_block) * positions * position_stride
        fields = {
            **job.common_fields(),
            "form": f"WINOGRAD_{form.name.upper()}",
            "weights": partial(_pack_live, job.op.weights, table)
            if is_live
            else partial(_pack, job.op.weights, form, table),
            "is_live": is_live,
            "zeros": partial(packing.filled, inputs, 0, table),
            "position_stride": position_stride,
            "depth_block": depth_block,
            "patch_blocks": patch_blocks,
            "column_blocks": column_blocks,
        }
        name = f"winograd_{form.name}{'_live' * is_live}"
        if not is_local:
            fields["transformed"] = TensorView.new((transformed,), value_bytes=table.value_bytes)
            patch_rows = divide_up(job.output.shape[1], form.outputs)
            yield Step(table, "winograd_input", "winograd_args", fields, patch_rows, work=Work(name))
        live_weights = form.weight_span**2 * (table.live_depth * table.tile_columns + line)
        scratch = positions * (rows | 1) * table.tile_columns + (transformed if is_local else is_live * live_weights)
        work = Work(name, job.summary(), self.multiplications, self.stored_weights * table.value_bytes)
        yield Step(
            table, "winograd", "winograd_args", fields, patch_blocks * column_blocks, scratch * table.value_bytes, work
        )


def _by_panel(weights: Weights, table: KernelTable) -> Iterator[tuple[int, Floats]]:
    """Yields each panel's number, and its weights as (input, tap, column)."""
    kernels = weights.read().reshape(*weights.shape[:2], -1)
    for panel, first in enumerate(range(0, len(kernels), table.tile_columns)):
        yield panel, kernels[first : first + table.tile_columns].transpose(1, 2, 0)


@packing.shared
def _pack_live(weights: Weights, table: KernelTable) -> packing.Packed:
    outputs, inputs, *kernel = weights.shape
    packed = packing.zeros(
        (divide_up(outputs, table.tile_columns), inputs, math.prod(kernel), table.tile_columns), table
    )
    for panel, kernels in _by_panel(weights, table):
        packed[panel, ..., : kernels.shape[-1]] = kernels
    return packed


@packing.shared
def _pack(weights: Weights, form: Form, table: KernelTable) -> packing.Packed:
    outputs, inputs = weights.shape[:2]
    packed = packing.zeros(
        (divide_up(outputs, table.tile_columns), form.weight_span**2, inputs, table.tile_columns), table
    )
    for panel, kernels in _by_panel(weights, table):
        taps = kernels.transpose(1, 0, 2).reshape(form.taps**2, -1)
        packed[panel, ..., : kernels.shape[-1]] = (_matrix(form) @ taps).reshape(-1, inputs, kernels.shape[-1])
    return packed


@functools.cache
def _matrix(form: Form) -> Floats:
    """Returns the weight transform, which evaluates a kernel's polynomial at each point along each axis."""
    taps = np.eye(form.taps)
    terms = taps[:: form.stride]
    points = [sign * point for point in _POINTS[(form.points - 1) // 2] for sign in (1, -1)]
    rows = [*(np.vander(points, len(terms), increasing=True) @ terms / np.abs(points)[:, None]), terms[-1]]
    rows += [terms[0]] * (form.points % 2 == 0) + [taps[1]] * (form.stride > 1)
    return np.kron(np.array(rows), np.array(rows)).astype(np.float32)
