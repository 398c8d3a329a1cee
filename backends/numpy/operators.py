"""Each operator, as plainly as NumPy can say it."""

from collections.abc import Callable, Iterator
from typing import assert_never

import numpy as np

from sightd.core.records import Floats, Shape
from sightd.graph import ops

Function = Callable[..., Floats]


def function_for(op: ops.Op, output: Shape) -> Function:
    match op:
        case ops.Conv():
            return _convolution(op, output)
        case ops.MaxPool(window):
            return lambda x: _max_pool(x, window, output)
        case ops.Add():
            return lambda first, *rest: sum(rest, first)
        case ops.Concat():
            return lambda *parts: np.concatenate(parts)
        case ops.Upsample((down, across)):
            return lambda x: x.repeat(down, axis=1).repeat(across, axis=2)
        case ops.Permute(axes):
            return lambda x: x.transpose(axes)
        case ops.Identity():
            return lambda x: x
        case ops.Leaky(slope):
            return lambda x: np.where(x < 0, x * np.float32(slope), x)
        case ops.Sigmoid():
            return lambda x: 1 / (1 + np.exp(-x))
        case _:
            assert_never(op)


def _taps(x: Floats, window: ops.Window, output: Shape, fill: float) -> Iterator[Floats]:
    """For each place in the kernel, the input value that it meets at every output pixel."""
    top, bottom, left, right = window.padding
    padded = np.pad(x, ((0, 0), (top, bottom), (left, right)), constant_values=fill)
    for row, column in np.ndindex(window.kernel):
        shifted = padded[:, row * window.dilation[0] :, column * window.dilation[1] :]
        yield shifted[:, :: window.stride[0], :: window.stride[1]][:, : output[1], : output[2]]


def _max_pool(x: Floats, window: ops.Window, output: Shape) -> Floats:
    lowest = float(np.finfo(np.float32).min)
    best = np.full(output, lowest, np.float32)
    for tap in _taps(x, window, output, lowest):
        np.maximum(best, tap, out=best)
    return best


def _convolution(op: ops.Conv, output: Shape) -> Function:
    outputs, inputs = op.weights.shape[:2]
    # One matrix for each tap and group.
    grouped = op.weights.read().reshape(op.groups, outputs // op.groups, inputs, -1)
    matrices = np.ascontiguousarray(grouped.transpose(3, 0, 1, 2))
    bias = op.bias.read() if op.bias else np.zeros(outputs, np.float32)
    activate = function_for(op.activation or ops.Identity(), output)
    multiply: Function = np.multiply if inputs == 1 else np.matmul

    def convolve(x: Floats) -> Floats:
        total = np.broadcast_to(bias[:, None, None], output).copy()
        for matrix, tap in zip(matrices, _taps(x, op.window, output, 0), strict=True):
            total += multiply(matrix, np.ascontiguousarray(tap).reshape(op.groups, inputs, -1)).reshape(output)
        return activate(total)

    return convolve
