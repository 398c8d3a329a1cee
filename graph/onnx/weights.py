"""Turns constants into the weights of a convolution."""

from typing import NamedTuple

import numpy as np

from sightd.core.errors import ModelError
from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.onnx.calls import Call, UnsupportedError
from sightd.graph.onnx.values import Value


class DequantizedConstant(NamedTuple):
    levels: ops.Levels
    axis: int | None
    """None if the whole tensor has one scale."""


def as_weights(call: Call, value: Value, output_axis: int = 0) -> ops.Weights:
    """Moves the outputs to the first axis, and keeps the scales of quantized weights."""
    if not value.is_constant:
        raise UnsupportedError("with weights that are not constants")
    moved = value.transpose(output_axis, *(axis for axis in range(value.rank) if axis != output_axis))
    title = f"{call.place}: {call.node.name}"

    def read() -> Floats:
        values = np.ascontiguousarray(moved.array(), np.float32)
        if not np.isfinite(values).all():
            raise ModelError(f"{title} has weights that are NaN or infinite: the file is damaged")
        return values

    if isinstance(made := value.origin, DequantizedConstant) and made.axis in (None, output_axis):
        return ops.Weights(moved.shape, read, levels=made.levels)
    return ops.Weights(moved.shape, read)
