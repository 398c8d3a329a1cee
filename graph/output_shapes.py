"""Computes each operator's output shape from its inputs' shapes."""

import math
from collections.abc import Sequence
from typing import assert_never

from sightd.core import limits
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.symbolic import ShapeError, show


def output_shape(op: ops.Op, inputs: Sequence[Shape]) -> Shape:
    return _checked(op.values.shape if isinstance(op, ops.Constant) else _unchecked(op, inputs))


def _checked(shape: Shape) -> Shape:
    if math.prod(shape) > limits.MAX_TENSOR_VALUES:
        raise ShapeError(f"a tensor of {show(shape)} is over the limit of {limits.MAX_TENSOR_VALUES:,} values")
    return shape


def with_side(shape: Shape, axis: int, side: int) -> Shape:
    return (*shape[:axis], side, *shape[axis + 1 :])


def _slide(window: ops.Window, shape: Shape) -> tuple[int, int]:
    channels, height, width = shape
    top, bottom, left, right = window.padding
    _, height, width = _checked((channels, height + top + bottom, width + left + right))
    if height < window.extent[0] or width < window.extent[1]:
        raise ShapeError(f"its {show(window.extent)} kernel is larger than its {show(shape)} input")
    return (height - window.extent[0]) // window.stride[0] + 1, (width - window.extent[1]) // window.stride[1] + 1


def _broadcast(one: Shape, other: Shape, inputs: Sequence[Shape]) -> Shape:
    if len(one) != len(other) or any(a != b and min(a, b) > 1 for a, b in zip(one, other, strict=True)):
        raise ShapeError(f"it cannot combine {show(*inputs)}")
    return tuple(map(max, one, other))


def _unchecked(op: ops.Op, inputs: Sequence[Shape]) -> Shape:
    first = inputs[0]
    match op:
        case ops.Conv():
            if first[0] != op.in_channels:
                raise ShapeError(f"its weights are for {op.in_channels} channels, but it reads {show(first)}")
            return (op.out_channels, *_slide(op.window, first))
        case ops.MaxPool(window):
            return (first[0], *_slide(window, first))
        case ops.Binary():
            return _broadcast(first, inputs[1], inputs)
        case ops.MatMul():
            if first[-1] != inputs[1][-2]:
                raise ShapeError(f"it cannot multiply the matrices {show(*inputs)}")
            return (*_broadcast(first[:-2], inputs[1][:-2], inputs), first[-2], inputs[1][-1])
        case ops.Reduce(axis=axis):
            return with_side(first, axis, 1)
        case ops.TopK(axis) | ops.Gather(axis) if first[axis] > limits.MAX_INDEXED_SIDE:
            raise ShapeError(f"a float cannot hold every index along axis {axis} of {show(first)}")
        case ops.TopK(axis, count):
            return with_side(first, axis, count)
        case ops.Gather(axis):
            return _broadcast(with_side(first, axis, 1), inputs[1], inputs)
        case ops.Resample(axis, indices) | ops.Take(axis, indices):
            return with_side(first, axis, len(indices))
        case ops.Concat(axis):
            if any(
                len(shape) != len(first) or with_side(shape, axis, 1) != with_side(first, axis, 1) for shape in inputs
            ):
                raise ShapeError(f"Concat cannot join {show(*inputs)}")
            return with_side(first, axis, sum(shape[axis] for shape in inputs))
        case ops.Slice(axis, start, stop):
            if not 0 <= start < stop <= first[axis]:
                raise ShapeError(f"it cannot take {start} to {stop} along axis {axis} of {show(first)}")
            return with_side(first, axis, stop - start)
        case ops.Pad(amounts):
            return tuple(side + sum(pair) for side, pair in zip(first, amounts, strict=True))
        case ops.Upsample((down, across)):
            return first[0], first[1] * down, first[2] * across
        case ops.Permute(axes):
            return tuple(first[axis] for axis in axes)
        case ops.Reshape(shape):
            if min(shape) < 1 or math.prod(shape) != math.prod(first):
                raise ShapeError(f"Reshape cannot make {show(shape)} of {show(first)}")
            return shape
        case ops.Leaky() | ops.Clip() | ops.Sigmoid() | ops.Swish() | ops.Mish() | ops.HardSigmoid() | ops.HardSwish():
            return first
        case ops.Quantize() | ops.Quantized() | ops.Math() | ops.Softmax() | ops.Identity() | ops.Constant():
            return first
        case _:
            assert_never(op)
