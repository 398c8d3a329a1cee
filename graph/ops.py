"""The operators. Tensors are (channels, height, width), and pairs are (height, width)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sightd.core.records import Floats, Shape

Pair = tuple[int, int]
Rounding = Literal["floor", "ceil", "same_upper", "same_lower"]


@dataclass(frozen=True, eq=False)
class Weights:
    """An array that is read when it is needed, so that a model never sits in memory twice."""

    shape: Shape
    read: Callable[[], Floats]

    @classmethod
    def of(cls, array: Floats) -> "Weights":
        return cls(array.shape, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Padding(NamedTuple):
    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


@dataclass(frozen=True)
class Window:
    """How a kernel slides. Sizing a graph turns every rounding into `floor` with explicit padding."""

    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = Padding()  # noqa: RUF009
    rounding: Rounding = "floor"

    @property
    def extent(self) -> Pair:
        return (self.dilation[0] * (self.kernel[0] - 1) + 1, self.dilation[1] * (self.kernel[1] - 1) + 1)


@dataclass(frozen=True)
class Leaky:
    """x, or slope * x below zero. A slope of 0 is ReLU."""

    slope: float


@dataclass(frozen=True)
class Sigmoid:
    pass


Activation = Leaky | Sigmoid


@dataclass(frozen=True)
class Conv:
    """activation(convolution + bias), plus a second input when a residual add has been fused."""

    weights: Weights
    """Shaped (outputs, inputs / groups, kernel height, kernel width)."""
    bias: Weights | None
    window: Window
    groups: int = 1
    activation: Activation | None = None

    @property
    def out_channels(self) -> int:
        return self.weights.shape[0]

    @property
    def in_channels(self) -> int:
        return self.weights.shape[1] * self.groups


@dataclass(frozen=True)
class MaxPool:
    """Padding counts as the lowest float."""

    window: Window


@dataclass(frozen=True)
class Add:
    """The sum of two or more tensors of one shape."""


@dataclass(frozen=True)
class Concat:
    """Joins channels, in the order of the inputs."""


@dataclass(frozen=True)
class Upsample:
    """Repeats each pixel."""

    factor: Pair


@dataclass(frozen=True)
class Permute:
    axes: tuple[int, int, int]


@dataclass(frozen=True)
class Identity:
    pass


Op = Conv | MaxPool | Add | Concat | Upsample | Permute | Identity | Leaky | Sigmoid
