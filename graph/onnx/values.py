"""The values of ONNX's tensors during a trace: constants, and tensors that are computed with each frame.

The engine has only floats, and no batch axis. A `Value` keeps ONNX's shape and type, and its whole numbers and truth
values are floats to the engine. Its methods check their arguments, because the backends trust what they are given.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sightd.core import limits
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.output_shapes import with_side
from sightd.graph.symbolic import ShapeError, Tensor, show

Array = NDArray[Any]
Emit = Callable[[ops.Op, tuple[Tensor, ...]], Tensor]

FLOAT, INTEGER, BOOL = np.dtype(np.float32), np.dtype(np.int64), np.dtype(np.bool_)
# Each deferred change reads through the one before it, so a long chain would exhaust Python's stack.
_MAX_DEFERRED = 8
_NUMPY_NAMES = {
    "mul": "multiply", "sub": "subtract", "div": "divide", "max": "maximum", "min": "minimum", "pow": "power",
    "neg": "negative",
}  # fmt: skip


def foldable(shape: Sequence[int]) -> Shape:
    """Checks the shape of a constant before it is made."""
    if min(shape, default=0) < 0 or math.prod(max(side, 1) for side in shape) > limits.MAX_FOLDED_VALUES:
        raise ShapeError(f"a constant of {show(tuple(shape))} is over the limit of {limits.MAX_FOLDED_VALUES:,} values")
    return tuple(shape)


def without_batch(shape: Shape) -> Shape:
    return (shape[1:] if shape[:1] == (1,) else shape) or (1,)


@dataclass(frozen=True, eq=False)
class Value:
    shape: Shape
    dtype: np.dtype[Any]
    source: Tensor | Callable[[], Array]
    """A tensor of as many values, in any shape, or a function that reads the constant."""
    deferred: int = 0
    """0 for a constant in memory. For one in a file, 1 and the number of changes that reading it applies."""
    origin: object = None
    """How the value was made, where the operator that reads it can do better by knowing."""

    @classmethod
    def of(cls, values: ArrayLike, dtype: DTypeLike | None = None) -> "Value":
        array = np.asarray(values, dtype)
        return cls(array.shape, array.dtype, lambda: array)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.source, Tensor)

    def array(self) -> Array:
        if isinstance(self.source, Tensor):
            raise ShapeError("it needs a constant where it gets a tensor that depends on the picture")
        return self.source()

    def tensor(self, emit: Emit, shape: Shape) -> Tensor:
        """Returns the engine's tensor in this shape. Reshapes cost nothing until here."""
        if isinstance(self.source, Tensor):
            return self.source.reshape(*shape)
        if not self.size:
            raise ShapeError("it reads a tensor that holds no values")
        return emit(ops.Constant(ops.Weights(shape, lambda: self.array().astype(np.float32).reshape(shape))), ())

    def axis(self, axis: int) -> int:
        if not -self.rank <= axis < self.rank:
            raise ShapeError(f"it works on axis {axis}, which its {show(self.shape) or 'scalar'} input does not have")
        return axis % self.rank

    def changed(self, shape: Shape, dtype: np.dtype[Any], change: Callable[[Array], Array]) -> "Value":
        """Changes a constant. Weights stay in their file until a backend packs them."""

        def read() -> Array:
            with np.errstate(all="ignore"):
                return np.asarray(change(self.array()), dtype)

        return Value(shape, dtype, read, self.deferred + 1) if 0 < self.deferred < _MAX_DEFERRED else Value.of(read())

    def reshape(self, *shape: int) -> "Value":
        if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0:
            shape = with_side(shape, shape.index(-1), self.size // known)
        if min(shape, default=0) < 0 or math.prod(shape) != self.size or len(shape) > limits.MAX_RANK:
            raise ShapeError(f"it cannot make {show(shape)} of {show(self.shape)}")
        if shape == self.shape:
            return self
        if self.is_constant:
            return self.changed(shape, self.dtype, lambda array: array.reshape(shape))
        return Value(shape, self.dtype, self.source)

    def with_rank(self, rank: int) -> "Value":
        return self.reshape(*(1,) * (rank - self.rank), *self.shape)

    def cast(self, dtype: np.dtype[Any]) -> "Value":
        if dtype == self.dtype:
            return self
        if self.is_constant:
            return self.changed(self.shape, dtype, lambda array: array.astype(dtype))
        if dtype == BOOL:
            return self.combine("equal", 0).combine("equal", 0)
        whole = self.math("trunc") if self.dtype.kind == "f" and dtype.kind != "f" else self
        return replace(whole, dtype=dtype)

    def transpose(self, *axes: int) -> "Value":
        if sorted(axes) != list(range(self.rank)):
            raise ShapeError(f"{list(axes)} is no order of the axes of {show(self.shape)}")
        shape = tuple(self.shape[axis] for axis in axes)
        if (moved := [axis for axis in axes if self.shape[axis] != 1]) == sorted(moved):
            return self.reshape(*shape)
        if self.is_constant:
            return self.changed(shape, self.dtype, lambda array: array.transpose(axes))
        (tensor,), batch = _operands([self], may_drop=axes[0] == 0)
        return Value(shape, self.dtype, tensor.permute(*(axis - batch for axis in axes[batch:])))

    def swap_last(self) -> "Value":
        return self.transpose(*range(self.rank - 2), self.rank - 1, self.rank - 2)

    def slice(self, axis: int, start: int, stop: int) -> "Value":
        if not 0 <= start <= stop <= self.shape[axis]:
            raise ShapeError(f"it cannot take {start} to {stop} along axis {axis} of {show(self.shape)}")
        if stop - start == self.shape[axis]:
            return self
        if start == stop:
            return Value.of(np.empty(with_side(self.shape, axis, 0), self.dtype))
        if self.is_constant:
            return Value.of(self.array()[(*[slice(None)] * axis, slice(start, stop))])
        return self.along(axis, lambda axis: ops.Slice(axis, start, stop))

    def take(self, axis: int, indices: Array) -> "Value":
        """Gathers by a vector of constant indices, of which negative ones count from the end."""
        side, count = self.shape[axis], len(indices)
        if count and not -side <= indices.min() <= indices.max() < side:
            raise ShapeError(f"it has an index beyond axis {axis} of {show(self.shape)}")
        if not count:
            return self.slice(axis, 0, 0)
        indices = indices.astype(np.int64) % side
        start, step = int(indices[0]), int(indices[1] - indices[0]) if count > 1 else 1
        is_even = step > 0 and bool((np.diff(indices) == step).all())
        if is_even and step == 1:
            return self.slice(axis, start, start + count)
        if self.is_constant:
            foldable(with_side(self.shape, axis, count))
            return Value.of(self.array().take(indices, axis))
        if is_even and start < step and count * step == side and self.rank <= 4:
            # Every nth place is one column of a table, which needs no copy.
            table = self.reshape(*self.shape[:axis], count, step, *self.shape[axis + 1 :])
            return table.slice(axis + 1, start, start + 1).reshape(*with_side(self.shape, axis, count))
        return self.along(axis, lambda axis: ops.Take(axis, indices.astype(np.int32)))

    def gather(self, axis: int, indices: "Value") -> "Value":
        """Gathers by a tensor of indices of the same rank. The other axes broadcast."""
        if not (self.is_constant and indices.is_constant):
            return self.along(axis, ops.Gather, indices)
        foldable(np.broadcast_shapes(with_side(self.shape, axis, 1), indices.shape))
        return Value.of(np.take_along_axis(self.array(), indices.array().astype(np.int64), axis))

    def broadcast(self, shape: Sequence[int]) -> "Value":
        shape = np.broadcast_shapes(self.shape, tuple(shape))
        if math.prod(shape) == self.size:
            return self.reshape(*shape)
        if self.is_constant:
            return Value.of(np.broadcast_to(self.array(), foldable(shape)))
        growth = [new // old for old, new in zip(self.with_rank(len(shape)).shape, shape, strict=True)]
        return self * Value.of(np.ones(foldable(growth), np.float32))

    def apply(self, op: ops.Op, *others: "Value") -> "Value":
        """Applies an operator that has no axis, to values of which at least one is not a constant."""
        rank = max(value.rank for value in (self, *others))
        (first, *rest), batch = _operands([self, *others], may_drop=rank > 2 or not isinstance(op, ops.MatMul))
        result = first.apply(op, *rest)
        return Value(((1,) * batch + result.shape)[:rank], self.dtype, result)

    def along(self, axis: int, make: Callable[[int], ops.Op], *others: "Value") -> "Value":
        """Like `apply`, for an operator that `make` builds from the engine's number of the axis."""
        (first, *rest), batch = _operands([self, *others], may_drop=axis > 0)
        result = first.apply(make(axis - batch), *rest)
        return Value((1,) * batch + result.shape, self.dtype, result)

    def math(self, function: ops.MathFunction) -> "Value":
        """A constant takes only the functions that NumPy has."""
        if self.is_constant:
            return Value.of(getattr(np, _NUMPY_NAMES.get(function, function))(self.array())).cast(self.dtype)
        return self.apply(ops.Math(function))

    def combine(self, function: ops.BinaryFunction, other: "Value | float") -> "Value":
        other = other if isinstance(other, Value) else Value.of(other, self.dtype)
        dtype = BOOL if function in ("greater", "equal") else self.dtype
        if not (self.is_constant and other.is_constant):
            return replace(self.apply(ops.Binary(function), other), dtype=dtype)
        foldable(np.broadcast_shapes(self.shape, other.shape))
        name = "floor_divide" if function == "div" and dtype.kind != "f" else _NUMPY_NAMES.get(function, function)
        return Value.of(getattr(np, name)(self.array(), other.array())).cast(dtype)

    def reduce(self, function: ops.Fold, axes: Sequence[int]) -> "Value":
        """The axes stay, with a length of 1."""
        if self.is_constant:
            fold = getattr(np, _NUMPY_NAMES.get(function, function))
            return Value.of(fold.reduce(self.array(), tuple(axes), keepdims=True)).cast(self.dtype)
        result = self
        for axis in (axis for axis in axes if self.shape[axis] > 1):
            result = result.along(axis, lambda axis: ops.Reduce(function, axis))
        return result

    def mean(self, axes: Sequence[int]) -> "Value":
        return self.reduce("add", axes) / math.prod(self.shape[axis] for axis in axes)

    def __add__(self, other: "Value | float") -> "Value":
        return self.combine("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.combine("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.combine("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.combine("div", other)


def concatenate(values: Sequence[Value], axis: int) -> Value:
    first, *rest = [value for value in values if value.size] or values[:1]
    axis = first.axis(axis)
    if any(value.rank != first.rank for value in rest):
        raise ShapeError(f"it cannot join {show(*(value.shape for value in values))}")
    if not rest:
        return first
    if not all(value.is_constant for value in (first, *rest)):
        return first.along(axis, ops.Concat, *rest)
    foldable([sum(value.size for value in values)])
    return Value.of(np.concatenate([value.array() for value in (first, *rest)], axis))


def _operands(values: Sequence[Value], *, may_drop: bool) -> tuple[list[Tensor], int]:
    """Returns the engine's tensors at one rank, and 1 if a leading axis of length 1 was dropped from each."""
    emit = next(value.source.emit for value in values if isinstance(value.source, Tensor))
    rank = max(1, *(value.rank for value in values))
    shapes = [(1,) * (rank - value.rank) + value.shape for value in values]
    batch = int(may_drop and rank > 1 and all(shape[0] == 1 for shape in shapes))
    return [value.tensor(emit, shape[batch:]) for value, shape in zip(values, shapes, strict=True)], batch
