"""Steps for the kernels that loop over tensors of any layout."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sightd.backends.native import packing
from sightd.backends.native.steps import (
    FLOAT_BYTES,
    POINTER_BYTES,
    Fields,
    Step,
    Target,
    Work,
    activation_fields,
    round_up,
)
from sightd.backends.planning.layout import upsampling_views
from sightd.backends.planning.views import Buffer, TensorView
from sightd.graph import ops
from sightd.graph.output_shapes import with_side
from sightd.graph.symbolic import show

_AXES = 6
# Moving a value costs about as much as this many multiplications.
_COST_PER_VALUE = 8
# Threads divide the work by rows, so loops are not merged into a few very long rows.
_MAX_ROW = 4096
# Locating a plane takes divisions, which are worth their cost only for this many rows.
_MIN_ROWS = 8
_RANK_BYTES = 8
_PICTURE_CHANNELS = 3


class _Loop(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """The output's stride comes first, then each input's."""


def _loops(views: Sequence[TensorView], row_axis: int | None = None) -> list[_Loop]:
    """Returns loops in the output's order, merged where all operands allow. `row_axis` is innermost and unmerged."""
    shape = views[0].shape
    loops = [_Loop(side, tuple(view.strides[axis] for view in views)) for axis, side in enumerate(shape)]
    outer = sorted(
        (loop for axis, loop in enumerate(loops) if loop.size > 1 and axis != row_axis), key=lambda loop: loop.strides
    )
    if row_axis is not None:
        joined = [loops[row_axis]]
    else:
        joined = [outer.pop(0) if outer and outer[0].strides[0] == 1 else _Loop(1, (0,) * len(views))]
    for loop in outer:
        size, strides = joined[-1]
        may_join = len(joined) > 1 or (row_axis is None and size * loop.size <= _MAX_ROW)
        if may_join and loop.strides == tuple(size * stride for stride in strides):
            joined[-1] = _Loop(size * loop.size, strides)
        else:
            joined.append(loop)
    if first_long := next((index for index, loop in enumerate(joined) if index and loop.size >= _MIN_ROWS), None):
        joined.insert(1, joined.pop(first_long))
    return joined[::-1]


def _loop_nest(loops: Sequence[_Loop], views: Sequence[TensorView], tiles: int) -> tuple[Fields, int]:
    loops = [*[_Loop(1, (0,) * len(views))] * (_AXES - len(loops)), *loops]
    tiles = min(tiles, math.prod(loop.size for loop in loops[:-1]))
    operands: dict[str, Fields] = {
        name: {"data": view, "strides": tuple(loop.strides[index] for loop in loops)}
        for index, (name, view) in enumerate(zip(("output", "first", "second"), views, strict=False))
    }
    return {"sizes": tuple(loop.size for loop in loops), "tiles": tiles, **operands}, tiles


class LoopSteps:
    """Builds the steps that loop over tensors. Each method takes the output last."""

    def __init__(self, target: Target) -> None:
        self._target, self._table = target, target.table

    def _step(
        self,
        kernel: str,
        struct: str,
        views: Sequence[TensorView],
        extra_fields: Fields,
        *,
        row_axis: int | None = None,
        depth: int = 1,
    ) -> Step:
        tiles = self._target.tiles_for(_COST_PER_VALUE * depth * math.prod(views[0].shape))
        # A kernel counts every stride in its own table's values.
        units = [view.buffer.value_bytes // self._table.value_bytes for view in views]
        loops = [_Loop(size, tuple(map(operator.mul, strides, units))) for size, strides in _loops(views, row_axis)]
        nest, tiles = _loop_nest(loops, views, tiles)
        return Step(self._table, kernel, struct, nest if struct == "nest" else {"nest": nest, **extra_fields}, tiles)

    def activate(self, op: ops.Activation | None, source: TensorView, output: TensorView) -> Step:
        return self._step("activate", "activate_args", (output, source), {"activation": activation_fields(op)})

    def copy(self, source: TensorView, output: TensorView) -> Step:
        length, (_, step) = _loops((output, source))[-1]
        # The transfer kernel turns blocks of values, and wastes no vector on the pixels of a picture.
        transfers = step > 1 or (step, length) == (1, _PICTURE_CHANNELS)
        copy = self.transfer(source, output) if transfers else self.activate(None, source, output)
        return replace(copy, work=Work("copy"))

    def transfer(self, source: TensorView, output: TensorView) -> Step:
        """Copies to or from the caller's memory, which must not be read past its end."""
        return self._step("transfer", "nest", (output, source), {})

    def fill(self, value: float, output: TensorView) -> Step:
        values = partial(packing.filled, 1, value, self._table)
        return self.copy(
            TensorView.new((1,) * len(output.shape), None, values, value_bytes=self._table.value_bytes), output
        )

    def convert(self, source: TensorView, output: TensorView) -> Step:
        return self._step(
            "widen" if output.buffer.value_bytes == FLOAT_BYTES else "narrow", "nest", (output, source), {}
        )

    def upsample(self, op: ops.Upsample, source: TensorView, output: TensorView) -> Step:
        return self.copy(*upsampling_views(op, source, output))

    def math(self, op: ops.Math, source: TensorView, output: TensorView) -> Step:
        return self._step("math", "math_args", (output, source), {"function": f"MATH_{op.function.upper()}"}, depth=4)

    def binary(self, op: ops.Binary, first: TensorView, second: TensorView, output: TensorView) -> Step:
        return self._step("binary", "binary_args", (output, first, second), {"function": _constant_for(op.function)})

    def reduce(self, op: ops.Reduce, source: TensorView, output: TensorView) -> Step:
        depth = source.shape[op.axis]
        fields: Fields = {
            "depth": depth,
            "depth_stride": source.strides[op.axis],
            "function": _constant_for(op.function),
        }
        return self._step("reduce", "depth_args", (output, source), fields, depth=depth)

    def softmax(self, op: ops.Softmax, source: TensorView, output: TensorView) -> Step:
        step = self._step("softmax", "nest", (output, source), {}, row_axis=op.axis, depth=4)
        return replace(step, scratch_bytes=self._table.value_bytes * round_up(output.shape[op.axis], self._table.lanes))

    def resample(self, op: ops.Resample, source: TensorView, output: TensorView) -> Step:
        count, depth = op.indices.shape
        along = with_side((1,) * len(output.shape), op.axis, count)
        pairs = partial(packing.copied, np.stack([op.indices.view(np.float32), op.weights], axis=-1))
        pitch = 2 * FLOAT_BYTES * depth // self._table.value_bytes
        table = TensorView(Buffer(count * pitch, self._table.value_bytes, pairs), 0, along, (pitch,) * len(along))
        views = output, source.sliced(op.axis, 0, 1), table
        loops = _loops(views)
        # All values of a row share their taps.
        loops += [_Loop(1, (0, 0, 0))] if loops[-1].strides[2] else []
        nest, tiles = _loop_nest(
            loops, views, self._target.tiles_for(_COST_PER_VALUE * depth * math.prod(output.shape))
        )
        return Step(
            self._table,
            "resample",
            "depth_args",
            {"nest": nest, "depth": depth, "depth_stride": source.strides[op.axis]},
            tiles,
        )

    def top_k(self, op: ops.TopK, source: TensorView, output: TensorView) -> Step:
        depth = source.shape[op.axis]
        fields: Fields = {"depth": depth, "depth_stride": source.strides[op.axis]}
        step = self._step("top_k", "depth_args", (output, source), fields, row_axis=op.axis, depth=depth // op.count)
        return replace(step, scratch_bytes=_RANK_BYTES * op.count)

    def gather(self, op: ops.Gather, source: TensorView, indices: TensorView, output: TensorView) -> Step:
        fields: Fields = {"depth": source.shape[op.axis], "depth_stride": source.strides[op.axis]}
        return self._step("gather", "depth_args", (output, source.sliced(op.axis, 0, 1), indices), fields)

    def pick(self, op: ops.Take, sources: Sequence[TensorView], output: TensorView) -> Step:
        """Gathers along an axis, which must be the innermost of every operand."""
        if halves := zipped_halves(op, sources, self._table.lanes):
            return self._step("zip", "nest", (output, *halves), {}, row_axis=op.axis)
        table = _pick_table(op.indices.tolist(), sources[0].shape[op.axis], self._table.lanes)
        fields: Fields = {"table": partial(packing.copied, table), "loads": table.shape[1]}
        return self._step("pick", "pick_args", (output, *sources), fields, row_axis=op.axis)

    def matmul(self, first: TensorView, second: TensorView, output: TensorView) -> Step:
        """The last axis must be the innermost of `first` and `output`."""
        rank, depth, rows = len(output.shape), first.shape[-1], output.shape[-2]
        views = output, first.sliced(rank - 1, 0, 1), second.sliced(rank - 2, 0, 1)
        loops = [_Loop(side, tuple(view.strides[axis] for view in views)) for axis, side in enumerate(output.shape)]
        # Each tile packs the second operand again, so there is at most one tile for each thread.
        tiles = min(self._target.threads, self._target.tiles_for(depth * math.prod(output.shape)))
        nest, tiles = _loop_nest(loops, views, tiles)
        scratch = self._table.value_bytes * depth * self._table.tile_columns + POINTER_BYTES * rows
        fields: Fields = {"nest": nest, "depth": depth, "depth_stride": second.strides[-2]}
        work = Work("matmul", show(output.shape), depth * math.prod(output.shape))
        return Step(self._table, "matmul", "depth_args", fields, tiles, scratch, work)


def zipped_halves(op: ops.Take, sources: Sequence[TensorView], shortest: int) -> Sequence[TensorView] | None:
    """Returns the two halves, if the operator takes from each in turn and they are long enough."""
    half, lengths = len(op.indices) // 2, [source.shape[op.axis] for source in sources]
    in_turn = np.arange(2 * half).reshape(2, half).T.ravel()
    if half < shortest or lengths not in ([half, half], [2 * half]) or not np.array_equal(op.indices, in_turn):
        return None
    return sources if len(sources) == 2 else [sources[0].sliced(op.axis, start, half) for start in (0, half)]


def _constant_for(function: ops.BinaryFunction) -> str:
    return f"BINARY_{function.upper()}"


def _pick_table(indices: list[int], first_length: int, lanes: int) -> ops.Indices:
    """Plans the fewest loads that fill each output vector. kernels.h gives the layout."""
    vectors = []
    for start in range(0, len(indices), lanes):
        loads: list[list[int]] = []
        for index, lane in sorted((index, lane) for lane, index in enumerate(indices[start : start + lanes])):
            operand, place = (0, index) if index < first_length else (1, index - first_length)
            if not loads or loads[-1][0] != operand or place >= loads[-1][1] + lanes:
                loads.append([operand, place, *[-1] * lanes])
            loads[-1][2 + lane] = place - loads[-1][1]
        vectors.append(loads)
    max_loads = max(2, *map(len, vectors))
    return np.array([loads + loads[-1:] * (max_loads - len(loads)) for loads in vectors], np.int32)
