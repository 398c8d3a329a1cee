"""Converts the operators that work on single values, and reductions."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sightd.graph import ops
from sightd.graph.onnx.calls import Call, Converter, UnsupportedError
from sightd.graph.onnx.file import dtype_of
from sightd.graph.onnx.matrices import fold_into_dense, product
from sightd.graph.onnx.values import FLOAT, Value, concatenate, foldable

# Shapes may be computed with these, so on constants they are folded at once.
_FOLDED_MATH: tuple[ops.MathFunction, ...] = (
    "abs", "neg", "floor", "ceil", "round", "sign", "sqrt", "reciprocal", "exp", "log", "sin", "cos",
)  # fmt: skip
_OTHER_MATH: tuple[ops.MathFunction, ...] = (
    "erf", "tan", "tanh", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh",
)  # fmt: skip


def _math(function: ops.MathFunction) -> Converter:
    return lambda call: (call[0] if function in _FOLDED_MATH else call.computed(call[0])).math(function)


def _activation(make: Callable[[Call], ops.Activation]) -> Converter:
    return lambda call: call.computed(call[0]).apply(make(call))


def _fold(function: ops.BinaryFunction) -> Callable[[Call], Value]:
    return lambda call: functools.reduce(lambda a, b: a.combine(function, b), call.all_inputs())


def _affine(function: ops.Fold) -> Converter:
    def convert(call: Call) -> Value:
        a, b = call[0], call[1]
        return fold_into_dense(function, a, b) or fold_into_dense(function, b, a) or a.combine(function, b)

    return convert


def _divide(call: Call) -> Value:
    a, b = call[0], call[1]
    # Without its remainder, a whole number divides exactly, in floats too.
    return a / b if a.dtype.kind == "f" else (a - a.combine("fmod", b)) / b


def _modulo(call: Call) -> Value:
    remainder = call[0].combine("fmod", call[1])
    if call.integer("fmod", 0):
        return remainder
    is_opposed = (remainder.math("sign") * call[1].math("sign")).cast(FLOAT).combine("equal", -1)
    return where(is_opposed, remainder + call[1], remainder)


def _power(call: Call) -> Value:
    x, exponent = call[0], call[1]
    if exponent.is_constant and exponent.size == 1 and (power := exponent.array().item()) in (2, 3):
        return (x * x if power == 2 else x * x * x).broadcast(exponent.shape)
    return x.combine("pow", exponent)


def _negation(x: Value) -> Value:
    return x.combine("equal", 0)


def _at_least(a: Value, b: Value) -> Value:
    return a.combine("greater", b).combine("max", a.combine("equal", b))


def _is_infinite(call: Call) -> Value:
    # Nothing equals NaN.
    above = call[0].combine("equal", math.inf if call.integer("detect_positive", 1) else math.nan)
    return above.combine("max", call[0].combine("equal", -math.inf if call.integer("detect_negative", 1) else math.nan))


def where(condition: Value, chosen: Value, other: Value) -> Value:
    """Picks by a gather, since a product with 0 would make NaN of the infinities that masks hold."""
    shape = np.broadcast_shapes(condition.shape, chosen.shape, other.shape)
    if condition.is_constant and chosen.is_constant and other.is_constant:
        foldable(shape)
        return Value.of(np.where(condition.array(), chosen.array(), other.array()))
    if condition.is_constant and (condition.array().all() or not condition.array().any()):
        return (chosen if condition.array().all() else other).broadcast(shape)
    rank = len(shape) + 1
    both = concatenate([a.broadcast(b.shape).with_rank(rank) for a, b in ((other, chosen), (chosen, other))], 0)
    return both.gather(0, condition.with_rank(rank)).reshape(*shape)


def _clip(call: Call) -> Value:
    x, bounds = call[0], (call.optional(1), call.optional(2))
    if x.is_constant or not all(bound.is_constant for bound in bounds if bound):
        low = bounds[0] or (call.reals("min") or [None])[0]
        high = bounds[1] or (call.reals("max") or [None])[0]
        x = x if low is None else x.combine("max", low)
        return x if high is None else x.combine("min", high)
    (low,), (high,) = call.reals("min", 1) or (-math.inf,), call.reals("max", 2) or (math.inf,)
    return x.apply(ops.Clip(float(min(low, high)), float(high)))


def _relu(call: Call) -> Value:
    return call[0].combine("max", 0) if call[0].is_constant else call[0].apply(ops.Leaky(0))


def _elu(x: Value, alpha: float) -> Value:
    return x.combine("max", 0) + x.combine("min", 0).math("expm1") * alpha


def _gelu(call: Call) -> Value:
    x = call.computed(call[0])
    if call.choice("approximate", "none", "tanh") == "none":
        return ((x * math.sqrt(0.5)).math("erf") + 1) * x * 0.5
    # Half of 1 + tanh(z) is the sigmoid of 2z.
    return ((x * x * 0.044715 + 1) * x * math.sqrt(8 / math.pi)).apply(ops.Sigmoid()) * x


def _swish(default_factor: float) -> Converter:
    def convert(call: Call) -> Value:
        x, factor = call.computed(call[0]), call.real("alpha", default_factor)
        return x.apply(ops.Swish()) if factor == 1 else (x * factor).apply(ops.Sigmoid()) * x

    return convert


def _cast(call: Call) -> Value:
    if (dtype := dtype_of(number := call.integer("to"))) is None:
        raise UnsupportedError(f"to ONNX's type {number}")
    return call[0].cast(dtype)


def _reduction(reduce: Callable[[Value, list[int]], Value]) -> Converter:
    def convert(call: Call) -> Value:
        x, stated = call[0], call.integers("axes", 1)
        axes = sorted(set(map(x.axis, stated or range(0 if call.integer("noop_with_empty_axes", 0) else x.rank))))
        result = reduce(x, axes)
        kept = (side for axis, side in enumerate(x.shape) if axis not in axes)
        return result if call.integer("keepdims", 1) else result.reshape(*kept)

    return convert


def _log_sum_exp(x: Value, axes: list[int]) -> Value:
    greatest = x.reduce("max", axes)
    return (x - greatest).math("exp").reduce("add", axes).math("log") + greatest


def softmax(call: Call, *, logarithm: bool = False) -> Value:
    x = call.computed(call[0])
    axis = x.axis(call.integer("axis", -1 if call.opset >= 13 else 1))
    # Before opset 13, the axis and all after it count as one.
    rows = x if call.opset >= 13 else x.reshape(*x.shape[:axis], -1)
    return (rows - _log_sum_exp(rows, [axis]) if logarithm else rows.along(axis, ops.Softmax)).reshape(*x.shape)


def _cumulative_sum(call: Call) -> Value:
    x, (axis,) = call[0], map(call[0].axis, call.integers("axis", 1))
    if x.is_constant and not (call.integer("exclusive", 0) or call.integer("reverse", 0)):
        return Value.of(x.array().cumsum(axis), x.dtype)
    terms = np.triu(np.ones(foldable([x.shape[axis]] * 2), np.float32), call.integer("exclusive", 0))
    terms = terms.T if call.integer("reverse", 0) else terms
    last = [*(other for other in range(x.rank) if other != axis), axis]
    rows = x.transpose(*last)
    sums = product(call, rows, Value.of(terms))
    return replace(sums.transpose(*map(last.index, range(x.rank))), dtype=x.dtype)


CONVERTERS: dict[str, Converter] = {
    **{function.capitalize(): _math(function) for function in _FOLDED_MATH + _OTHER_MATH},
    "Add": _affine("add"),
    "And": _fold("min"),
    "Cast": _cast,
    "CastLike": lambda call: call[0].cast(call[1].dtype),
    "Celu": lambda call: _elu(call[0] / call.real("alpha", 1.0), 1) * call.real("alpha", 1.0),
    "Clip": _clip,
    "CumSum": _cumulative_sum,
    "Div": _divide,
    "Elu": lambda call: _elu(call[0], call.real("alpha", 1.0)),
    "Equal": _fold("equal"),
    "Gelu": _gelu,
    "Greater": _fold("greater"),
    "GreaterOrEqual": lambda call: _at_least(call[0], call[1]),
    "HardSigmoid": _activation(lambda call: ops.HardSigmoid(call.real("alpha", 0.2), call.real("beta", 0.5))),
    "HardSwish": _activation(lambda _: ops.HardSwish(1 / 6, 0.5)),
    "IsInf": _is_infinite,
    "IsNaN": lambda call: _negation(call[0].combine("equal", call[0])),
    "LeakyRelu": _activation(lambda call: ops.Leaky(call.real("alpha", 0.01))),
    "Less": lambda call: call[1].combine("greater", call[0]),
    "LessOrEqual": lambda call: _at_least(call[1], call[0]),
    "LogSoftmax": functools.partial(softmax, logarithm=True),
    "Max": _fold("max"),
    "Mean": lambda call: _fold("add")(call) / len(call.inputs),
    "Min": _fold("min"),
    "Mish": _activation(lambda _: ops.Mish()),
    "Mod": _modulo,
    "Mul": _affine("mul"),
    "Not": lambda call: _negation(call[0]),
    "Or": _fold("max"),
    "PRelu": lambda call: call.computed(call[0]).combine("prelu", call[1]),
    "Pow": _power,
    "ReduceL1": _reduction(lambda x, axes: x.math("abs").reduce("add", axes)),
    "ReduceL2": _reduction(lambda x, axes: (x * x).reduce("add", axes).math("sqrt")),
    "ReduceLogSum": _reduction(lambda x, axes: x.reduce("add", axes).math("log")),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
    "ReduceMax": _reduction(lambda x, axes: x.reduce("max", axes)),
    "ReduceMean": _reduction(lambda x, axes: x.cast(FLOAT).mean(axes).cast(x.dtype)),
    "ReduceMin": _reduction(lambda x, axes: x.reduce("min", axes)),
    "ReduceProd": _reduction(lambda x, axes: x.reduce("mul", axes)),
    "ReduceSum": _reduction(lambda x, axes: x.reduce("add", axes)),
    "ReduceSumSquare": _reduction(lambda x, axes: (x * x).reduce("add", axes)),
    "Relu": _relu,
    "Selu": lambda call: _elu(call[0], call.real("alpha", 1.6732632)) * call.real("gamma", 1.050701),
    "Sigmoid": _activation(lambda _: ops.Sigmoid()),
    "Softmax": softmax,
    "Softplus": lambda call: call[0].combine("logaddexp", 0),
    "Softsign": lambda call: call[0] / (call[0].math("abs") + 1),
    "Sub": _fold("sub"),
    "Sum": _fold("add"),
    "Swish": _swish(1.0),
    "Where": lambda call: where(call[0], call[1], call[2]),
    "Xor": lambda call: _negation(call[0].combine("equal", call[1])),
    "com.microsoft.Gelu": _gelu,
    "com.microsoft.QuickGelu": _swish(1.702),
}
