"""Tensors that have a shape but no values. Each operation on one adds a node to the graph being sized."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from sightd.core.records import Shape
from sightd.graph import ops

Stride = tuple[Fraction, Fraction]
"""Input pixels for each output pixel, down and across."""


class ShapeError(Exception):
    """An operator cannot take these shapes. `with_size` adds the node and the input size to the message."""


def show(*shapes: Shape) -> str:
    return " and ".join("x".join(map(str, shape)) for shape in shapes)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    emit: Callable[[ops.Op, tuple["Tensor", ...]], "Tensor"]
    is_int8: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    def apply(self, op: ops.Op, *others: "Tensor") -> "Tensor":
        return self.emit(op, (self, *others))

    def axis(self, axis: int) -> int:
        """Checks an axis, and counts a negative one from the end."""
        if not -self.rank <= axis < self.rank:
            raise ShapeError(f"it works on axis {axis}, which its {show(self.shape)} input does not have")
        return axis % self.rank

    def grid(self) -> tuple[int, int, int]:
        if self.rank != 3:
            raise ShapeError(f"it needs channels, height and width, but reads {show(self.shape)}")
        channels, height, width = self.shape
        return channels, height, width

    def reshape(self, *shape: int) -> "Tensor":
        if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0 and math.prod(self.shape) % known == 0:
            shape = tuple(math.prod(self.shape) // known if side == -1 else side for side in shape)
        return self if shape == self.shape else self.apply(ops.Reshape(shape))

    def permute(self, *axes: int) -> "Tensor":
        return self.apply(ops.Permute(axes))

    def slice(self, axis: int, start: int, stop: int) -> "Tensor":
        return self if (start, stop) == (0, self.shape[axis]) else self.apply(ops.Slice(axis, start, stop))

    def take(self, axis: int, indices: ArrayLike) -> "Tensor":
        places = np.asarray(indices, np.int32)
        return self if np.array_equal(places, np.arange(self.shape[axis])) else self.apply(ops.Take(axis, places))

    def constant(self, values: ops.Weights | ArrayLike) -> "Tensor":
        """Adds a constant whose axes are the leading axes of this tensor."""
        weights = values if isinstance(values, ops.Weights) else ops.Weights.of(np.asarray(values, np.float32))
        return self.emit(ops.Constant(weights.reshaped(weights.shape + (1,) * (self.rank - len(weights.shape)))), ())

    def combine(self, function: ops.BinaryFunction, other: "Tensor | ops.Weights | ArrayLike") -> "Tensor":
        return self.apply(ops.Binary(function), other if isinstance(other, Tensor) else self.constant(other))

    def scaled(self, factor: float) -> "Tensor":
        return self if factor == 1 else self.combine("mul", factor)


class Composite(ABC):
    """A layer that no backend sees: once its inputs' shapes are known, it is expanded into operators."""

    @abstractmethod
    def expand(self, x: Tensor, *others: Tensor) -> Tensor: ...

    @property
    def stride(self) -> Stride:
        return Fraction(1), Fraction(1)

    @property
    def keeps_channels(self) -> bool:
        return False


AnyOp = ops.Op | Composite
