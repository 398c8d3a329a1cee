"""The operators that slide a window: convolution and max pooling."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Floats, Shape
from sightd.graph import ops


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


def convolution(op: ops.Conv, output: Shape, activate: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    outputs, inputs = op.weights.shape[:2]
    # float64 holds every sum of int8 products exactly, and unlike an integer type it has BLAS behind it.
    exact = np.float64 if op.quantization else np.float32
    # There is one matrix for each tap and group.
    grouped = op.weights.read().reshape(op.groups, outputs // op.groups, inputs, -1)
    matrices: NDArray[Any] = np.ascontiguousarray(grouped.transpose(3, 0, 1, 2), exact)
    bias = (op.bias.read() if op.bias else np.zeros(outputs, np.float32))[:, None, None]
    multipliers = op.quantization.multipliers(outputs)[:, None, None] if op.quantization else None
    output_scale = op.output_scale.read() if op.output_scale else None
    multiply: Callable[..., Floats] = np.multiply if inputs == 1 else np.matmul

    def convolve(x: Floats) -> Floats:
        total = np.zeros(output, exact)
        for matrix, tap in zip(matrices, _taps(x, op.window, output, 0), strict=True):
            total += multiply(matrix, np.ascontiguousarray(tap, exact).reshape(op.groups, inputs, -1)).reshape(output)
        if multipliers is not None:
            total *= multipliers
        result = activate((total + bias).astype(np.float32, copy=False))
        return result if output_scale is None else ops.quantized(result, output_scale)

    return convolve
