"""Tensors as strided views of buffers. Slices, permutations and most reshapes need no copy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from sightd.core.records import Shape
from sightd.graph.output_shapes import with_side

Constant = Callable[[], NDArray[Any]]
"""A function that makes an array. It is called only once the whole plan is known to fit."""
Order = Sequence[int]
"""The axes, from the outermost in memory to the innermost."""
CHANNEL_LAST = (1, 2, 0)


@dataclass(frozen=True, eq=False)
class Buffer:
    length: int
    value_bytes: int
    values: Constant | None = None
    """Makes the values of a constant, which is stored outside the arena."""

    @property
    def bytes(self) -> int:
        return self.length * self.value_bytes


@dataclass(frozen=True)
class TensorView:
    """A tensor in a buffer. The offset and strides count values. An axis of length 1 has stride 0, to broadcast."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]

    def __post_init__(self) -> None:
        strides = tuple(stride if side > 1 else 0 for side, stride in zip(self.shape, self.strides, strict=True))
        object.__setattr__(self, "strides", strides)

    @classmethod
    def new(
        cls, shape: Shape, order: Order | None = None, values: Constant | None = None, *, value_bytes: int
    ) -> "TensorView":
        """Unless told otherwise, a grid is channel-last, and other tensors are in C's order."""
        order = order or default_order(shape)
        strides = {axis: math.prod(shape[inner] for inner in order[index + 1 :]) for index, axis in enumerate(order)}
        return cls(
            Buffer(math.prod(shape), value_bytes, values), 0, shape, tuple(strides[axis] for axis in range(len(shape)))
        )

    def new_like(self, shape: Shape, order: Order | None = None) -> "TensorView":
        """Returns a new tensor with the same value type."""
        return TensorView.new(shape, order, value_bytes=self.buffer.value_bytes)

    @property
    def order(self) -> Order:
        if self.pixel_stride:
            return CHANNEL_LAST
        return sorted(range(len(self.shape)), key=lambda axis: -(self.strides[axis] or math.inf))

    @property
    def unit_axis(self) -> int | None:
        return self.strides.index(1) if 1 in self.strides else None

    @property
    def pixel_stride(self) -> int | None:
        """The distance between pixels, or None unless this is a channel-last grid whose rows are contiguous."""
        if len(self.shape) != 3 or self.strides[0] > 1:
            return None
        (channels, height, width), (_, down, across) = self.shape, self.strides
        return (across or down or channels) if 1 in (height, width) or down == width * across else None

    def sliced(self, axis: int, start: int, length: int) -> "TensorView":
        return replace(self, offset=self.offset + start * self.strides[axis], shape=with_side(self.shape, axis, length))

    def permuted(self, axes: Sequence[int]) -> "TensorView":
        shape, strides = (tuple(values[axis] for axis in axes) for values in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def reshaped(self, shape: Shape) -> "TensorView | None":
        """Returns a view with the new shape, or None if that needs a copy."""
        # Each run of evenly spaced values is [length, stride], innermost last. A new axis may split a run, but not span
        # two.
        runs: list[list[int]] = []
        for side, stride in zip(self.shape, self.strides, strict=True):
            if runs and runs[-1][1] == side * stride:
                runs[-1] = [runs[-1][0] * side, stride]
            elif side > 1:
                runs.append([side, stride])
        strides: list[int] = []
        for side in reversed(shape):
            length, stride = runs.pop() if side > 1 else (1, 0)
            if length % side:
                return None
            strides.append(stride)
            if length > side:
                runs.append([length // side, stride * side])
        return replace(self, shape=shape, strides=tuple(reversed(strides)))


def default_order(shape: Shape) -> Order:
    return CHANNEL_LAST if len(shape) == 3 else range(len(shape))


def with_innermost(order: Order, axis: int) -> Order:
    return CHANNEL_LAST if (len(order), axis) == (3, 0) else [*(other for other in order if other != axis), axis]
