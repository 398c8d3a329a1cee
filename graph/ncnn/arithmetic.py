"""Reads the layers that compute with whole tensors."""

from dataclasses import replace
from typing import get_args

import numpy as np

from sightd.core import limits
from sightd.graph import ops
from sightd.graph.composites.arithmetic import Arithmetic, BatchNorm, Merge, PRelu, Reduction, Scale
from sightd.graph.ncnn.arrays import read_untagged
from sightd.graph.ncnn.param import UNSET, Layer
from sightd.graph.symbolic import AnyOp
from sightd.graph.weights_file import WeightsFile

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_OLD_AXES = "was written for an older ncnn, whose axes differ; convert the model again"

_BINARY = (
    *(Arithmetic(function) for function in ("add", "sub", "mul", "div", "max", "min", "pow")),
    *(Arithmetic(function, swapped=True) for function in ("sub", "div", "pow")),
    *(Arithmetic(function, swapped) for function in ("atan2", "fmod") for swapped in (False, True)),
    Arithmetic("logaddexp"),
    *(Arithmetic(function, swapped) for function in ("floordiv", "remainder") for swapped in (False, True)),
)
_REDUCTIONS = (
    Reduction("add", None),
    Reduction("add", None, before="abs"),
    Reduction("add", None, before="square"),
    Reduction("add", None, mean=True),
    Reduction("max", None),
    Reduction("min", None),
    Reduction("mul", None),
    Reduction("add", None, before="abs"),
    Reduction("add", None, before="square", after="sqrt"),
    Reduction("add", None, after="log"),
    Reduction("add", None, before="exp", after="log"),
)


def binary_op(layer: Layer, _: WeightsFile) -> AnyOp:
    scalar = layer.real(2, 0)
    layer.expect_inputs(1 if layer.flag(1) else 2)
    return replace(layer.choice(0, "operation", _BINARY), scalar=scalar if layer.flag(1) else None)


def unary_op(layer: Layer, _: WeightsFile) -> AnyOp:
    # The functions are listed in ncnn's order.
    functions = tuple(function for function in get_args(ops.MathFunction) if function != "erf")
    return ops.Math(layer.choice(0, "operation", functions))


def eltwise(layer: Layer, _: WeightsFile) -> AnyOp:
    function: ops.Fold = layer.choice(0, "operation", ("mul", "add", "max"))
    factors = tuple(map(float, layer.array(1))) if function == "add" else ()
    if factors and len(factors) < len(layer.inputs):
        raise layer.error(f"has {len(factors)} coefficients for {len(layer.inputs)} inputs")
    return Merge(function, factors)


def clip(layer: Layer, _: WeightsFile) -> AnyOp:
    return ops.Clip(layer.real(0, -_MAX_FLOAT32), layer.real(1, _MAX_FLOAT32))


def dropout(layer: Layer, _: WeightsFile) -> AnyOp:
    return ops.Identity() if (factor := layer.real(0, 1)) == 1 else Arithmetic("mul", scalar=factor)


def batch_norm(layer: Layer, file: WeightsFile) -> AnyOp:
    gain, mean, variance, bias = (read_untagged(file, layer.count(0, "channels"), layer.title) for _ in range(4))
    return BatchNorm(gain, mean, variance, bias, layer.real(1, 0))


def scale(layer: Layer, file: WeightsFile) -> AnyOp:
    if layer.number(0, 0) == UNSET:
        layer.refuse(1, "with both a second input and a bias")
        layer.expect_inputs(2)
        return Scale(None)
    layer.expect_inputs(1)
    count = layer.count(0, "channels", high=limits.MAX_TENSOR_VALUES)
    return Scale(
        read_untagged(file, count, layer.title), read_untagged(file, count, layer.title) if layer.flag(1) else None
    )


def prelu(layer: Layer, file: WeightsFile) -> AnyOp:
    return PRelu(read_untagged(file, layer.count(0, "slopes"), layer.title))


def softmax(layer: Layer, _: WeightsFile) -> AnyOp:
    if (axis := layer.integer(0, 0, "axis", -4, 3)) and not layer.flag(1):
        raise layer.error(_OLD_AXES)
    return ops.Softmax(axis)


def reduction(layer: Layer, _: WeightsFile) -> AnyOp:
    axes = tuple(layer.integers(3))
    if axes and not layer.flag(5):
        raise layer.error(_OLD_AXES)
    if not axes and not layer.flag(1, True):
        raise layer.error("names no axis to reduce")
    form = layer.choice(0, "operation", _REDUCTIONS)
    return replace(form, axes=None if layer.flag(1, True) else axes, factor=layer.real(2, 1), keep_axes=layer.flag(4))
