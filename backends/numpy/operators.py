"""A plain NumPy implementation of each operator."""

import math
from collections.abc import Callable
from typing import assert_never

import numpy as np

from sightd.backends.numpy.windows import convolution, max_pool
from sightd.core.records import Floats, Shape
from sightd.graph import ops

Function = Callable[..., Floats]

_FOLDS: dict[ops.Fold, Function] = {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}
_BINARY: dict[ops.BinaryFunction, Function] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "sub": np.subtract,
    "div": np.divide,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "pow": np.power,
    "atan2": np.arctan2,
    "fmod": np.fmod,
    "logaddexp": np.logaddexp,
    "floordiv": lambda a, b: np.floor(a / b),
    # This is C's remainder, which rounds the quotient to the nearest whole number.
    "remainder": lambda a, b: (a - np.round(a.astype(np.float64) / b) * b).astype(np.float32),
    "greater": lambda a, b: (a > b).astype(np.float32),
    "equal": lambda a, b: (a == b).astype(np.float32),
}
# Functions that are not listed have the same name in NumPy.
_MATH: dict[ops.MathFunction, Function] = {
    "neg": np.negative,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "erf": np.vectorize(math.erf, [np.float32]),
}


def function_for(op: ops.Op, output: Shape) -> Function:
    if isinstance(op, ops.Activation):
        return _activation(op)
    if isinstance(op, ops.Movement):
        return _movement(op)
    match op:
        case ops.Conv():
            return convolution(op, output, function_for(op.activation or ops.Identity(), output))
        case ops.MaxPool(window):
            return lambda x: max_pool(x, window, output)
        case ops.Quantize():
            scale = op.scale.read()
            return lambda x: ops.quantized(x, scale)
        case ops.Math(name):
            return _MATH.get(name) or getattr(np, name)
        case ops.Binary(function):
            return _BINARY[function]
        case ops.Reduce(fold, axis):
            return lambda x: _FOLDS[fold](x, axis, keepdims=True)
        case ops.Softmax(axis):
            return lambda x: (powers := np.exp(x - x.max(axis, keepdims=True))) / powers.sum(axis, keepdims=True)
        case ops.MatMul():
            return lambda a, b: np.ascontiguousarray(a) @ np.ascontiguousarray(b)
        case ops.Resample():
            return lambda x: _resample(x, op)
        case ops.TopK(axis, count):
            return lambda x: np.argsort(-x, axis, kind="stable").take(range(count), axis).astype(np.float32)
        case ops.Gather(axis):
            return lambda x, indices: _gather(x, indices, axis)
        case _:
            assert_never(op)


def _activation(op: ops.Activation) -> Function:
    match op:
        case ops.Leaky(slope):
            return lambda x: np.where(x < 0, x * np.float32(slope), x)
        case ops.Clip(low, high):
            return lambda x: np.clip(x, np.float32(low), np.float32(high))
        case ops.Sigmoid():
            return lambda x: 1 / (1 + np.exp(-x))
        case ops.Swish():
            return lambda x: x / (1 + np.exp(-x))
        case ops.Mish():
            return lambda x: x * np.tanh(np.log1p(np.exp(x)))
        case ops.HardSigmoid(slope, offset):
            return lambda x: np.clip(x * np.float32(slope) + np.float32(offset), 0, 1)
        case ops.HardSwish(slope, offset):
            return lambda x: x * np.clip(x * np.float32(slope) + np.float32(offset), 0, 1)
        case ops.Quantized(scale, zero):
            return lambda x: np.rint(x / np.float32(scale)).clip(-128 - zero, 127 - zero) * np.float32(scale)
        case _:
            assert_never(op)


def _movement(op: ops.Movement) -> Function:
    match op:
        case ops.Take(axis, indices):
            return lambda x: x.take(indices, axis)
        case ops.Concat(axis):
            return lambda *parts: np.concatenate(parts, axis)
        case ops.Slice(axis, start, stop):
            return lambda x: x[(*[slice(None)] * axis, slice(start, stop))]
        case ops.Pad(amounts, value):
            return lambda x: np.pad(x, amounts, constant_values=value)
        case ops.Upsample((down, across)):
            return lambda x: x.repeat(down, axis=1).repeat(across, axis=2)
        case ops.Permute(axes):
            return lambda x: x.transpose(axes)
        case ops.Reshape(shape):
            return lambda x: x.reshape(shape)
        case ops.Identity():
            return lambda x: x
        case ops.Constant():
            values = op.values.read()
            return lambda: values
        case _:
            assert_never(op)


def _resample(x: Floats, op: ops.Resample) -> Floats:
    rows = np.moveaxis(x, op.axis, -1)
    total = sum(rows[..., indices] * weights for indices, weights in zip(op.indices.T, op.weights.T, strict=True))
    return np.moveaxis(np.asarray(total, np.float32), -1, op.axis)


def _gather(x: Floats, indices: Floats, axis: int) -> Floats:
    places = np.where(indices < 0, indices + x.shape[axis], indices)
    return np.take_along_axis(x, np.where((places >= 0) & (places < x.shape[axis]), places, 0).astype(np.intp), axis)
