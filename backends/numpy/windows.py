"""The operators that slide a window: convolution and max pooling."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Floats, Shape
from sightd.graph import ops
from sightd.graph.int8 import WHOLE_NUMBERS, scaling_of, whole_weights

_Function = Callable[[Floats], Floats]


def _taps(x: Floats, window: ops.Window, output: Shape, fill: float) -> Iterator[Floats]:
    """Yields, for each position in the kernel, the input value that it meets at every output pixel."""
    top, bottom, left, right = window.padding
    padded = np.pad(x, ((0, 0), (top, bottom), (left, right)), constant_values=fill)
    for row, column in np.ndindex(window.kernel):
        shifted = padded[:, row * window.dilation[0] :, column * window.dilation[1] :]
        yield shifted[:, :: window.stride[0], :: window.stride[1]][:, : output[1], : output[2]]


def max_pool(x: Floats, window: ops.Window, output: Shape) -> Floats:
    lowest = float(np.finfo(np.float32).min)
    best = np.full(output, lowest, np.float32)
    for tap in _taps(x, window, output, lowest):
        np.maximum(best, tap, out=best)
    return best


def convolution(op: ops.Conv, output: Shape, activate: _Function) -> _Function:
    outputs, inputs = op.weights.shape[:2]
    # float64 holds every sum of int8 products exactly, and unlike an integer type it has BLAS behind it.
    exact = np.float64 if op.is_integer else np.float32
    weights = whole_weights(op.weights, op.weights.read()) if op.is_integer else op.weights.read()
    # There is one matrix for each tap and group.
    grouped = weights.reshape(op.groups, outputs // op.groups, inputs, -1)
    matrices: NDArray[Any] = np.ascontiguousarray(grouped.transpose(3, 0, 1, 2), exact)
    multiply: Callable[..., Floats] = np.multiply if inputs == 1 else np.matmul

    def sums(x: Floats) -> Floats:
        total = np.zeros(output, exact)
        for matrix, tap in zip(matrices, _taps(x, op.window, output, 0), strict=True):
            total += multiply(matrix, np.ascontiguousarray(tap, exact).reshape(op.groups, inputs, -1)).reshape(output)
        return total.astype(np.float32, copy=False)

    if op.is_integer:
        return _in_integers(op, sums, activate)
    bias = (op.bias.read() if op.bias else np.zeros(outputs, np.float32))[:, None, None]
    return lambda x: activate(sums(x) + bias)


def _in_integers(op: ops.Conv, sums: _Function, activate: _Function) -> _Function:
    step = np.float32((op.input_levels or WHOLE_NUMBERS).scale)
    multipliers, shifts, factor = scaling_of(op)

    def convolve(x: Floats) -> Floats:
        scaled = sums(np.rint(x / step)).astype(np.float64) * multipliers[:, None, None] + shifts[:, None, None]
        result = activate(scaled.astype(np.float32))
        if levels := op.output_levels:
            lowest, highest = -128 - levels.zero_point, 127 - levels.zero_point
            return np.asarray(np.rint(result * factor).clip(lowest, highest) * np.float32(levels.scale), np.float32)
        return ops.quantized(result, np.asarray(factor)) if op.output_scale else result

    return convolve
