"""Layers that only move values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from sightd.core import limits
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.symbolic import Composite, ShapeError, Stride, Tensor, show

Side = int | Callable[[Sequence[Shape]], int]
"""A length, or a function that computes it from the shapes of a layer's inputs."""
Range = tuple[int, int, int]
"""An axis, a start and a stop."""


def resolve(sides: Iterable[Side], inputs: Sequence[Tensor]) -> tuple[int, ...]:
    return tuple(side if isinstance(side, int) else side([tensor.shape for tensor in inputs]) for side in sides)


def index_range(count: int) -> ops.Indices:
    """Returns the indices 0 to count - 1, after checking the count against the limit."""
    if not 1 <= count <= limits.MAX_RESIZED_SIDE:
        raise ShapeError(f"a side of {count:,} is outside the limits of 1 to {limits.MAX_RESIZED_SIDE:,}")
    return np.arange(count, dtype=np.int32)


@dataclass(frozen=True)
class DynamicReshape(Composite):
    """A reshape whose sides may depend on the inputs' shapes. A side of -1 takes what is left."""

    sides: tuple[Side, ...]

    @property
    def fixed_shape(self) -> Shape | None:
        fixed = tuple(side for side in self.sides if isinstance(side, int) and side > 0)
        return fixed if len(fixed) == len(self.sides) else None

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        return x.reshape(*resolve(self.sides, (x, *others)))


@dataclass(frozen=True)
class Transpose(Composite):
    axes_by_rank: Mapping[int, tuple[int, ...]]

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        if x.rank not in self.axes_by_rank:
            raise ShapeError(f"its order needs more axes than its {show(x.shape)} input has")
        return x.permute(*self.axes_by_rank[x.rank])


@dataclass(frozen=True)
class Crop(Composite):
    ranges: Callable[[Sequence[Tensor]], Iterable[Range]]
    """Computes the ranges to keep from the layer's inputs."""

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        for axis, start, stop in list(self.ranges((x, *others))):
            x = x.slice(axis, start, stop)
        return x


@dataclass(frozen=True)
class PadLayer(Composite):
    amounts: tuple[ops.Pair, ops.Pair, ops.Pair]
    """The padding before and after each of the last three axes, as far as the input has them."""
    mode: Literal["constant", "edge", "reflect"] = "constant"
    value: float = 0.0
    values: ops.Weights | None = None
    """A padding value for each channel, in place of `value`."""

    @property
    def keeps_channels(self) -> bool:
        return self.amounts[0] == (0, 0)

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        amounts = ((0, 0), *self.amounts)[-x.rank :]
        if self.mode != "constant":
            for axis, pair in enumerate(amounts):
                if self.mode == "reflect" and max(pair) >= x.shape[axis]:
                    raise ShapeError(f"it cannot reflect {max(pair)} places of its {show(x.shape)} input")
                x = x.take(axis, np.pad(index_range(x.shape[axis]), pair, self.mode)) if any(pair) else x
            return x
        if self.values is None or x.rank < 3:
            return x.apply(ops.Pad(amounts, self.value))
        if self.values.size != (channels := x.shape[0] + sum(amounts[0])):
            raise ShapeError(f"it has {self.values.size} padding value(s) for {channels} channels")
        inside = x.constant(ops.Weights(x.shape, lambda: np.zeros(x.shape, np.float32)))
        return x.apply(ops.Pad(amounts)).combine("add", inside.apply(ops.Pad(amounts, 1)).combine("mul", self.values))


@dataclass(frozen=True)
class Shuffle(Composite):
    """Interleaves the channels of the groups, or undoes that if `reverse` is set."""

    groups: int
    reverse: bool = False

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        if (channels := x.shape[0] if x.rank > 3 else x.grid()[0]) % self.groups:
            raise ShapeError(f"its {self.groups} groups do not divide the channels of {show(x.shape)}")
        return x.take(
            0, index_range(channels).reshape(channels // self.groups if self.reverse else self.groups, -1).T.flat
        )


@dataclass(frozen=True)
class SpaceToDepth(Composite):
    block: int
    order: Literal["cyx", "yxc", "xyc"]
    """The order of the new channels, outermost first: c is the old channel, y and x the position in a block."""

    @property
    def stride(self) -> Stride:
        return Fraction(self.block), Fraction(self.block)

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        channels, height, width = x.grid()
        rows, columns = height // self.block, width // self.block
        whole = x.slice(1, 0, rows * self.block).slice(2, 0, columns * self.block)
        blocks = whole.reshape(channels, rows, self.block, columns, self.block)
        return blocks.permute(*({"c": 0, "y": 2, "x": 4}[letter] for letter in self.order), 1, 3).reshape(
            -1, rows, columns
        )
