"""Converts the operators of quantized files.

Static quantization is kept: each activation is rounded to its levels, and weights remember theirs. Dynamic
quantization is undone, since its scales are known only with each frame: the operators that read it work on floats.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightd.graph import ops
from sightd.graph.onnx.arithmetic import softmax
from sightd.graph.onnx.calls import Call, Converter, UnsupportedError
from sightd.graph.onnx.file import dtype_of
from sightd.graph.onnx.matrices import gemm, product
from sightd.graph.onnx.sliding import average_pool, convolution, global_average_pool
from sightd.graph.onnx.values import FLOAT, Value, concatenate
from sightd.graph.onnx.weights import DequantizedConstant
from sightd.graph.output_shapes import with_side

_BYTE = np.dtype(np.uint8)


class _Rounded(NamedTuple):
    """The floats that a quantized tensor stands for."""

    floats: Value
    scale: float
    zero: float


def _aligned(parameter: Value | None, x: Value, axis: int) -> Value:
    """Shapes a scale or a zero point to broadcast along the axis."""
    if parameter is None or parameter.size == 1:
        return (parameter or Value.of(0)).cast(FLOAT).reshape()
    return parameter.cast(FLOAT).reshape(*with_side((1,) * x.rank, x.axis(axis), x.shape[axis]))


def _int8_zero(zero: float, dtype: np.dtype[np.generic]) -> int:
    return int(zero) - (128 if dtype == _BYTE else 0)


def _quantize(x: Value, scale: Value, zero: Value | None, axis: int = 1, default_type: int = 2) -> Value:
    dtype = zero.dtype if zero else dtype_of(default_type)
    if dtype is None or dtype.kind not in "iu":
        raise UnsupportedError("to anything but whole numbers of 8 bits or more")
    scale, zero, bounds = _aligned(scale, x, axis), _aligned(zero, x, axis), np.iinfo(dtype)
    if x.is_constant or not (scale.is_constant and zero.is_constant) or scale.rank or zero.rank or bounds.bits != 8:
        levels = ((x.cast(FLOAT) / scale).math("round") + zero).combine("max", bounds.min).combine("min", bounds.max)
        return levels.cast(dtype)
    step, offset = float(scale.array()), float(zero.array())
    if not 0 < step < math.inf:
        raise UnsupportedError(f"with a scale of {step}")
    floats = x.apply(ops.Quantized(step, _int8_zero(offset, dtype)))
    return replace((floats / step).math("round") + offset, dtype=dtype, origin=_Rounded(floats, step, offset))


def _dequantize(x: Value, scale: Value, zero: Value | None, axis: int = 1) -> Value:
    scale, zero = _aligned(scale, x, axis), _aligned(zero, x, axis)
    if scale.is_constant and zero.is_constant:
        scales, zeros = scale.array(), zero.array()
        if isinstance(made := x.origin, _Rounded) and (scales == made.scale).all() and (zeros == made.zero).all():
            return made.floats
        if x.is_constant:
            floats = x.changed(x.shape, FLOAT, lambda levels: (levels.astype(np.float32) - zeros) * scales)
            if x.dtype.itemsize > 1:
                return floats
            pairs = np.broadcast_arrays(scales.ravel(), zeros.ravel())
            levels = ops.Levels(tuple(pairs[0].tolist()), tuple(_int8_zero(zero, x.dtype) for zero in pairs[1]))
            return replace(floats, origin=DequantizedConstant(levels, x.axis(axis) if len(pairs[0]) > 1 else None))
    return (x.cast(FLOAT) - zero) * scale


def _axis(call: Call) -> int:
    if call.integer("block_size", 0):
        raise UnsupportedError("in blocks")
    return call.integer("axis", 1)


def _quantize_linear(call: Call) -> Value:
    return _quantize(call[0], call[1], call.optional(2), _axis(call), call.integer("output_dtype", 0) or 2)


def _dequantize_linear(call: Call) -> Value:
    return _dequantize(call[0], call[1], call.optional(2), _axis(call))


def _centred(x: Value, zero: Value | None, axis: int) -> Value:
    if not x.is_constant and (zero is None or (zero.is_constant and not zero.array().any())):
        return x.cast(FLOAT)
    return replace(_dequantize(x, Value.of(1), zero, axis), origin=None)


def _integer_convolution(call: Call) -> Value:
    inputs = _centred(call[0], call.optional(2), 1), _centred(call[1], call.optional(3), 0)
    return convolution(replace(call, inputs=inputs))


def _integer_product(call: Call) -> Value:
    return product(call, _centred(call[0], call.optional(2), -2), _centred(call[1], call.optional(3), -1))


def _operand(call: Call, first: int, axis: int = 1) -> Value:
    """The QLinear operators take each operand as a tensor, its scale and its zero point."""
    return _dequantize(call[first], call[first + 1], call.optional(first + 2), axis)


def _bias(call: Call, index: int) -> Value | None:
    bias = call.optional(index)
    return bias and bias.cast(FLOAT) * (call[1] * call[4])


def _linear(compute: Callable[[Call], Value], scale_index: int) -> Converter:
    def convert(call: Call) -> Value:
        if call.integer("channels_last", 0):
            raise UnsupportedError("with channels last")
        result, scale = compute(call), call.optional(scale_index)
        return _quantize(result, scale, call.optional(scale_index + 1)) if scale else result

    return convert


def _unary(compute: Callable[[Call], Value]) -> Converter:
    return _linear(lambda call: compute(replace(call, inputs=[call.computed(_operand(call, 0))])), 3)


def _linear_convolution(call: Call) -> Value:
    return convolution(replace(call, inputs=[_operand(call, 0), _operand(call, 3, axis=0), _bias(call, 8)]))


def _linear_gemm(call: Call) -> Value:
    weights, bias = _operand(call, 3, axis=0 if call.integer("transB", 0) else 1), _bias(call, 6)
    return gemm(replace(call, inputs=[_operand(call, 0), weights, bias and bias * call.real("alpha", 1.0)]))


def _linear_concat(call: Call) -> Value:
    return concatenate([_operand(call, first) for first in range(2, len(call.inputs), 3)], call.integer("axis"))


CONVERTERS: dict[str, Converter] = {
    "ConvInteger": _integer_convolution,
    "DequantizeLinear": _dequantize_linear,
    "DynamicQuantizeLinear": lambda call: [call[0], Value.of(1, FLOAT), Value.of(0, _BYTE)],
    "MatMulInteger": _integer_product,
    "QLinearConv": _linear(_linear_convolution, 6),
    "QLinearMatMul": _linear(lambda call: product(call, _operand(call, 0, -2), _operand(call, 3, -1)), 6),
    "QuantizeLinear": _quantize_linear,
    "com.microsoft.DequantizeLinear": _dequantize_linear,
    "com.microsoft.QGemm": _linear(_linear_gemm, 7),
    "com.microsoft.QLinearAdd": _linear(lambda call: _operand(call, 0) + _operand(call, 3), 6),
    "com.microsoft.QLinearAveragePool": _unary(average_pool),
    "com.microsoft.QLinearConcat": _linear(_linear_concat, 0),
    "com.microsoft.QLinearGlobalAveragePool": _unary(global_average_pool),
    "com.microsoft.QLinearLeakyRelu": _unary(lambda call: call[0].apply(ops.Leaky(call.real("alpha", 0.01)))),
    "com.microsoft.QLinearMul": _linear(lambda call: _operand(call, 0) * _operand(call, 3), 6),
    "com.microsoft.QLinearSigmoid": _unary(lambda call: call[0].apply(ops.Sigmoid())),
    "com.microsoft.QLinearSoftmax": _unary(lambda call: softmax(replace(call, opset=call.integer("opset")))),
    "com.microsoft.QuantizeLinear": _quantize_linear,
}
