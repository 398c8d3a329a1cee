"""Layers that expand into arithmetic on whole tensors."""

import math
from dataclasses import dataclass

import numpy as np

from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.symbolic import Composite, ShapeError, Tensor, show

_ZERO_DEVIATION = 1e-4


class _Elementwise(Composite):
    @property
    def keeps_channels(self) -> bool:
        return True


@dataclass(frozen=True)
class Arithmetic(_Elementwise):
    """A binary function with a second input or a scalar. Unlike in NumPy, a lower rank aligns with the leading axes."""

    function: ops.BinaryFunction
    swapped: bool = False
    scalar: float | None = None

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        y = others[0] if self.scalar is None else x.constant(self.scalar)
        x, y = _broadcast_to_rank(x, y), _broadcast_to_rank(y, x)
        return y.combine(self.function, x) if self.swapped else x.combine(self.function, y)


def _broadcast_to_rank(x: Tensor, other: Tensor) -> Tensor:
    ones = (1,) * (other.rank - x.rank)
    # A vector that does not fit the first axis is treated as a row.
    return x.reshape(*ones, *x.shape) if x.rank == 1 and x.shape[0] != other.shape[0] else x.reshape(*x.shape, *ones)


@dataclass(frozen=True)
class Merge(_Elementwise):
    """Combines two or more tensors of one shape, each multiplied by its factor if there are factors."""

    function: ops.Fold = "add"
    factors: tuple[float, ...] = ()

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        if any(other.shape != x.shape for other in others):
            raise ShapeError(f"it needs equal shapes, but gets {show(x.shape, *(other.shape for other in others))}")
        terms = x, *others
        total, *rest = map(Tensor.scaled, terms, self.factors) if self.factors else terms
        for term in rest:
            total = total.combine(self.function, term)
        return total


def _per_channel(x: Tensor, count: int) -> Tensor:
    if count != x.shape[0]:
        raise ShapeError(f"its weights are for {count} channels, but it reads {show(x.shape)}")
    return x


@dataclass(frozen=True)
class BatchNorm(_Elementwise):
    gain: ops.Weights
    mean: ops.Weights
    variance: ops.Weights
    bias: ops.Weights
    epsilon: float

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        shift = ops.Weights(self.gain.shape, lambda: self.bias.read() - self.mean.read() * self._factors())
        return Scale(ops.Weights(self.gain.shape, self._factors), shift).expand(x)

    def _factors(self) -> Floats:
        with np.errstate(all="ignore"):
            deviation = np.sqrt(self.variance.read() + np.float32(self.epsilon))
            return np.asarray(self.gain.read() / np.where(deviation == 0, _ZERO_DEVIATION, deviation), np.float32)


@dataclass(frozen=True)
class Scale(_Elementwise):
    gain: ops.Weights | None
    """None if the second input holds the gain."""
    bias: ops.Weights | None = None

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        gain = self.gain or others[0].reshape(-1, *(1,) * (x.rank - 1))
        y = _per_channel(x, gain.shape[0]).combine("mul", gain)
        return y.combine("add", self.bias) if self.bias else y


@dataclass(frozen=True)
class PRelu(_Elementwise):
    slopes: ops.Weights

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        return (_per_channel(x, self.slopes.size) if self.slopes.size > 1 else x).combine("prelu", self.slopes)


@dataclass(frozen=True)
class Reduction(Composite):
    """Computes factor * after(reduce(before(x))) over the axes."""

    function: ops.Fold
    axes: tuple[int, ...] | None
    """None means all axes."""
    before: ops.MathFunction | None = None
    after: ops.MathFunction | None = None
    mean: bool = False
    factor: float = 1.0
    keep_axes: bool = False

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        axes = range(x.rank) if self.axes is None else sorted(set(map(x.axis, self.axes)))
        y = x.apply(ops.Math(self.before)) if self.before else x
        for axis in axes:
            y = y.apply(ops.Reduce(self.function, axis))
        y = y.apply(ops.Math(self.after)) if self.after else y
        y = y.scaled(self.factor / math.prod(x.shape[axis] for axis in axes if self.mean))
        return (
            y if self.keep_axes else y.reshape(*[side for axis, side in enumerate(x.shape) if axis not in axes] or [1])
        )


@dataclass(frozen=True)
class GlobalPool(Composite):
    mean: bool

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        x.grid()
        return Reduction("add" if self.mean else "max", (1, 2), mean=self.mean).expand(x)


@dataclass(frozen=True)
class Product(Composite):
    """A matrix product with the rules of NumPy's matmul."""

    transpose_second: bool = False

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        (y,) = others
        rank = max(x.rank, y.rank, 2)
        left = x.reshape(*(1,) * (rank - x.rank), *x.shape)
        right = y.reshape(*(1,) * (rank - y.rank), *y.shape)
        if self.transpose_second or y.rank == 1:
            right = right.permute(*range(rank - 2), rank - 1, rank - 2)
        product = left.apply(ops.MatMul(), right)
        *batch, rows, columns = product.shape
        return product.reshape(*[*batch, *[rows] * (x.rank > 1), *[columns] * (y.rank > 1)] or [1])
