"""Writes the operators that work on single values."""

import math
from typing import assert_never

import numpy as np

from sightd.graph import ops
from sightd.graph.onnx.export.builder import Builder


def activation(b: Builder, op: ops.Activation, x: str) -> str:
    match op:
        case ops.Leaky(slope):
            return b.add("LeakyRelu", x, alpha=float(slope)) if slope else b.add("Relu", x)
        case ops.Clip(low, high):
            return b.add("Clip", x, low, high)
        case ops.Sigmoid():
            return b.add("Sigmoid", x)
        case ops.Swish():
            return b.add("Mul", x, b.add("Sigmoid", x))
        case ops.Mish():
            return b.add("Mish", x)
        case ops.HardSigmoid(slope, offset):
            return b.add("HardSigmoid", x, alpha=float(slope), beta=float(offset))
        case ops.HardSwish(slope, offset):
            return b.add("Mul", x, activation(b, ops.HardSigmoid(slope, offset), x))
        case ops.Quantized(scale, zero_point):
            # Unsigned activations with signed weights are the pair that other engines run fastest.
            levels = b.constant(scale), b.constant(zero_point + 128, np.uint8)
            return b.add("DequantizeLinear", b.add("QuantizeLinear", x, *levels), *levels)
        case _:
            assert_never(op)


def unary(b: Builder, function: ops.MathFunction, x: str) -> str:
    match function:
        case "square":
            return b.add("Mul", x, x)
        case "rsqrt":
            return b.add("Reciprocal", b.add("Sqrt", x))
        case "log10":
            return b.add("Div", b.add("Log", x), math.log(10))
        case "log1p":
            return b.add("Log", b.add("Add", x, 1))
        case "expm1":
            return b.add("Sub", b.add("Exp", x), 1)
        case "trunc":
            return b.add("Mul", b.add("Sign", x), b.add("Floor", b.add("Abs", x)))
    return b.add(function.capitalize(), x)


def binary(b: Builder, function: ops.BinaryFunction, x: str, y: str) -> str:
    match function:
        case "greater" | "equal":
            return b.floats(b.add(function.capitalize(), x, y))
        case "prelu":
            return b.add("PRelu", x, y)
        case "fmod":
            return b.add("Mod", x, y, fmod=1)
        case "floordiv":
            return b.add("Floor", b.add("Div", x, y))
        case "remainder":
            return b.add("Sub", x, b.add("Mul", b.add("Round", b.add("Div", x, y)), y))
        case "logaddexp":
            high, low = b.add("Max", x, y), b.add("Min", x, y)
            return b.add("Add", high, b.add("Softplus", b.add("Sub", low, high)))
        case "atan2":
            slope = b.add("Where", b.add("Equal", x, 0), 0, b.add("Div", x, y))
            turn = b.add("Where", b.add("Less", y, 0), b.add("Where", b.add("Less", x, 0), -math.pi, math.pi), 0)
            return b.add("Add", b.add("Atan", slope), turn)
    return b.add(function.capitalize(), x, y)


def weights(b: Builder, stored: ops.Weights) -> str:
    if not (levels := stored.levels):
        return b.constant(stored.read())
    scales, zeros = (np.reshape(values, (-1, 1, 1, 1)) for values in levels)
    whole = b.constant(np.rint(stored.read() / scales.astype(np.float32)) + zeros, np.int8)
    return b.add("DequantizeLinear", whole, b.constant(scales.squeeze()), b.constant(zeros.squeeze(), np.int8), axis=0)
