"""Converts matrix products and normalisations. A product with constant weights becomes a 1x1 convolution."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightd.core import limits
from sightd.core.errors import excerpt
from sightd.graph import ops
from sightd.graph.composites.sliding import Dense
from sightd.graph.onnx.calls import Call, Converter, UnsupportedError
from sightd.graph.onnx.values import FLOAT, Value
from sightd.graph.onnx.weights import as_weights
from sightd.graph.symbolic import ShapeError, Tensor, show

_MAX_FOLDS = 4


class _DenseResult(NamedTuple):
    rows: Value
    conv: ops.Conv
    folds: int


def _dense(rows: Value, conv: ops.Conv, folds: int = 0) -> Value:
    assert isinstance(rows.source, Tensor)
    result = Dense(conv).expand(rows.source.reshape(-1, conv.in_channels))
    return Value((*rows.shape[:-1], conv.out_channels), FLOAT, result, origin=_DenseResult(rows, conv, folds))


def fold_into_dense(function: ops.Fold, x: Value, constant: Value) -> Value | None:
    """Folds a factor or a term for each output into the weights that made `x`, where that can be done."""
    if not (isinstance(made := x.origin, _DenseResult) and made.folds < _MAX_FOLDS and constant.is_constant):
        return None
    conv, outputs = made.conv, made.conv.out_channels
    if constant.rank > x.rank or not (constant.size == 1 or constant.size == constant.shape[-1] == outputs):
        return None
    if not np.isfinite(values := np.broadcast_to(constant.array().astype(np.float32).ravel(), outputs)).all():
        return None
    if function == "add":
        conv = replace(conv, bias=conv.bias.changed(values.__add__) if conv.bias else ops.Weights.of(values.copy()))
    else:
        weights = conv.weights.changed(values[:, None, None, None].__mul__)
        conv = replace(conv, weights=weights, bias=conv.bias and conv.bias.changed(values.__mul__))
    return _dense(made.rows, conv, made.folds + 1)


def product(call: Call, a: Value, b: Value, *, transpose_second: bool = False) -> Value:
    """Multiplies by the rules of NumPy's matmul."""
    if not (a.rank and b.rank) or a.shape[-1] != b.shape[-1 if transpose_second or b.rank == 1 else -2]:
        raise ShapeError(f"it cannot multiply the matrices {show(a.shape, b.shape)}")
    a = call.computed(a) if a.is_constant else a
    if b.is_constant and b.rank == 2 and 0 < min(b.shape) <= max(b.shape) <= limits.MAX_CHANNELS:
        weights = as_weights(call, b, output_axis=0 if transpose_second else 1)
        shape = (*weights.shape, 1, 1)
        weights = replace(weights.reshaped(shape), levels=weights.levels)
        return _dense(a, ops.Conv(weights, None, ops.Window((1, 1))))
    right = b.reshape(-1, 1) if b.rank == 1 else b.swap_last() if transpose_second else b
    result = a.with_rank(2).apply(ops.MatMul(), right)
    *batch, rows, columns = result.shape
    return result.reshape(*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1))


def gemm(call: Call) -> Value:
    a = call[0].swap_last() if call.integer("transA", 0) else call[0]
    y = product(call, a, call[1], transpose_second=bool(call.integer("transB", 0)))
    if (alpha := call.real("alpha", 1.0)) != 1:
        y = y * alpha
    if (term := call.optional(2)) and (beta := call.real("beta", 1.0)):
        term = term if beta == 1 else term * beta
        y = fold_into_dense("add", y, term) or y + term
    return y


def _einsum(call: Call) -> Value:
    equation = call.attribute("equation", str).replace(" ", "")
    match = re.fullmatch(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)", equation)
    if not match or any(len(set(term)) < len(term) for term in match.groups()):
        raise UnsupportedError(f"with the equation {excerpt(equation)}")
    left, right, wanted = match.groups()
    sides = dict(zip(left, call[0].shape, strict=True)) | dict(zip(right, call[1].shape, strict=True))
    batch = [letter for letter in left if letter in right and letter in wanted]
    summed = [letter for letter in left if letter in right and letter not in wanted]
    rows, columns = ([letter for letter in own if letter not in batch + summed] for own in (left, right))

    def grouped(x: Value, letters: str, *groups: list[str]) -> Value:
        x = x.transpose(*(letters.index(letter) for group in groups for letter in group))
        return x.reshape(*(math.prod(sides[letter] for letter in group) for group in groups))

    result = product(call, grouped(call[0], left, batch, rows, summed), grouped(call[1], right, batch, summed, columns))
    letters = batch + rows + columns
    unwanted = [axis for axis, letter in enumerate(letters) if letter not in wanted]
    result = result.reshape(*map(sides.__getitem__, letters)).reduce("add", unwanted)
    return result.transpose(*map(letters.index, wanted), *unwanted).reshape(*map(sides.__getitem__, wanted))


def _attention(call: Call) -> Value:
    mask = call.optional(3)
    is_plain = set(call.node.attributes) <= {"scale", "q_num_heads", "kv_num_heads", "is_causal", "softcap",
                                             "qk_matmul_output_mode"}  # fmt: skip
    if not is_plain or call.integer("is_causal", 0) or call.real("softcap", 0.0) or any(call.inputs[4:]):
        raise UnsupportedError("with the options of a language model")
    if mask and mask.dtype.kind != "f":
        if not (mask.is_constant and mask.array().any(axis=-1).all()):
            raise UnsupportedError("with a mask that may hide every key")
        mask = None if mask.array().all() else Value.of(np.where(mask.array(), 0, -np.inf), FLOAT)

    def by_head(x: Value, heads: str) -> Value:
        return x if x.rank == 4 else x.reshape(*x.shape[:2], call.integer(heads), -1).transpose(0, 2, 1, 3)

    query, key, value = by_head(call[0], "q_num_heads"), *(by_head(call[index], "kv_num_heads") for index in (1, 2))
    if query.shape[1] != key.shape[1]:
        raise UnsupportedError("with grouped queries")
    scores = product(call, query * call.real("scale", query.shape[-1] ** -0.5), key, transpose_second=True)
    result = product(call, (scores + mask if mask else scores).along(3, ops.Softmax), value)
    return result if call[0].rank == 4 else result.transpose(0, 2, 1, 3).reshape(*call[0].shape[:2], -1)


def _normalised(call: Call, x: Value, axes: Sequence[int], *, centre: bool = True) -> Value:
    x = x - x.mean(axes) if centre else x
    return x / ((x * x).mean(axes) + call.real("epsilon", 1e-5)).math("sqrt")


def _layer_norm(*, centre: bool) -> Converter:
    def convert(call: Call) -> Value:
        x, bias = call[0], call.optional(2)
        y = _normalised(call, x, range(x.axis(call.integer("axis", -1)), x.rank), centre=centre) * call[1]
        return y + bias if bias else y

    return convert


def _per_channel(x: Value, values: Value) -> Value:
    return values.reshape(-1, *(1,) * (x.rank - 2))


def _batch_norm(call: Call) -> Value:
    if call.integer("training_mode", 0):
        raise UnsupportedError("in training mode")
    x, factors = call[0], call[1] / (call[4] + call.real("epsilon", 1e-5)).math("sqrt")
    return x * _per_channel(x, factors) + _per_channel(x, call[2] - call[3] * factors)


def _group_norm(call: Call) -> Value:
    """With a group for each channel, this is an instance norm."""
    x = call[0]
    groups = _normalised(call, x.reshape(x.shape[0], call.integer("num_groups", x.shape[1]), -1), [2])
    # Before opset 21, a group norm has a gain and a bias for each group.
    y = groups.reshape(x.shape[0], call[1].size, -1)
    return (y * _per_channel(y, call[1]) + _per_channel(y, call[2])).reshape(*x.shape)


def _lp_norm(call: Call) -> Value:
    x, axes = call[0], [call[0].axis(call.integer("axis", -1))]
    norm = x.math("abs").reduce("add", axes) if call.integer("p", 2) == 1 else (x * x).reduce("add", axes).math("sqrt")
    return x / norm.combine("max", float(np.finfo(np.float32).tiny))


CONVERTERS: dict[str, Converter] = {
    "Attention": _attention,
    "BatchNormalization": _batch_norm,
    "Einsum": _einsum,
    "Gemm": gemm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "LayerNormalization": _layer_norm(centre=True),
    "LpNormalization": _lp_norm,
    "MatMul": lambda call: product(call, call[0], call[1]),
    "RMSNormalization": _layer_norm(centre=False),
}
