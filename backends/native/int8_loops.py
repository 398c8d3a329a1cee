"""Steps for the kernels that loop over int8 tensors."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sightd.backends.native import packing
from sightd.backends.native.loops import LoopSteps, zipped_halves
from sightd.backends.native.steps import Fields, KernelTable, Step
from sightd.backends.planning.int8 import ALL_LEVELS, Int8Tensor
from sightd.backends.planning.views import TensorView
from sightd.graph import ops
from sightd.graph.output_shapes import with_side

# As in kernels.h.
MIN_ZIPPED = 16


def rounding_fields(result: Int8Tensor, table: KernelTable) -> Fields:
    fields: Fields = {"kind": "ROUND_AWAY"}
    if isinstance(result.rounding, ops.Quantized):
        fields = {"kind": "ROUND_EVEN", "zero_point": result.rounding.zero_point + table.level_offset}
    if result.table is None:
        return fields
    by_bits = np.zeros(len(ALL_LEVELS), np.uint8)
    by_bits[ALL_LEVELS + table.level_offset] = (result.table.astype(int) + table.level_offset) % 256
    return {**fields, "table": partial(packing.copied, by_bits)}


class Int8LoopSteps(LoopSteps):
    def _levels(self, tensor: Int8Tensor) -> Fields:
        return {"scale": tensor.levels.scale, "zero_point": tensor.levels.zero_point + self._table.level_offset}

    def _rounded(self, result: Int8Tensor) -> Fields:
        assert result.rounding
        scale = result.rounding.scale
        return {
            "scale": scale if isinstance(scale, float) else float(scale.read()[0]),
            "rounding": rounding_fields(result, self._table),
        }

    def quantize(self, result: Int8Tensor, source: TensorView, output: TensorView) -> Step:
        fields = {**self._rounded(result), "function": "BINARY_MUL"}
        if isinstance(result.rounding, ops.Quantized):
            # Only a quotient rounds exactly as ONNX says, but an A72 takes many times as long for it.
            fields |= {"scale": 1 / result.rounding.scale} if result.is_rough else {"function": "BINARY_DIV"}
        return self._step("quantize", "int8_args", (output, source), fields)

    def dequantize(self, tensor: Int8Tensor, source: TensorView, output: TensorView) -> Step:
        return self._step("dequantize", "int8_args", (output, source), {"first": self._levels(tensor)})

    def look_up(self, result: Int8Tensor, source: TensorView, output: TensorView) -> Step:
        return self._step("look_up", "int8_args", (output, source), {"rounding": rounding_fields(result, self._table)})

    def combine(self, op: ops.Binary, tensors: Sequence[Int8Tensor], views: Sequence[TensorView]) -> Step:
        """Both sequences have the output, and then the two inputs."""
        fields: Fields = {
            **self._rounded(tensors[0]),
            "first": self._levels(tensors[1]),
            "second": self._levels(tensors[2]),
            "function": f"BINARY_{op.function.upper()}",
        }
        return self._step("binary", "int8_args", views, fields)

    def zip(self, op: ops.Take, sources: Sequence[TensorView], output: TensorView) -> Step | None:
        """Returns None unless the operator takes from two halves in turn, along every operand's innermost axis."""
        if any(view.unit_axis != op.axis for view in (*sources, output)):
            return None
        halves = zipped_halves(op, sources, MIN_ZIPPED)
        return self._step("zip", "nest", (output, *halves), {}, row_axis=op.axis) if halves else None

    def take(self, op: ops.Take, source: TensorView, output: TensorView) -> Step:
        distances = partial(packing.copied, op.indices * np.int32(source.strides[op.axis]))
        shape = with_side((1,) * len(output.shape), op.axis, len(op.indices))
        table = TensorView.new(shape, None, distances, value_bytes=op.indices.itemsize)
        return self._step("take", "nest", (output, source.sliced(op.axis, 0, 1), table), {})
