"""Packs weights and tables as the kernels read them. Each is packed only when it is uploaded."""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.backends.planning.views import TensorView
from sightd.core.records import Floats, Shape
from sightd.graph.ops import Weights

_POINTS = {2: (0, 1, -1), 4: (0, math.sqrt(0.5), -math.sqrt(0.5), math.sqrt(2), -math.sqrt(2))}


@dataclass(frozen=True)
class _LazyConstant:
    """Packs a constant when called. Equal arguments compare equal, so programs for several sizes share one copy."""

    fill: Callable[..., None]
    shape: Shape
    value_bytes: int
    arguments: tuple[Hashable, ...]

    def __call__(self) -> NDArray[Any]:
        packed = np.zeros(self.shape, "i1" if self.value_bytes == 1 else f"f{self.value_bytes}")
        # A transformed weight that overflows fp16 becomes infinite, which the first frame reveals.
        with np.errstate(over="ignore"):
            self.fill(packed, *self.arguments)
        return packed


def constant(fill: Callable[..., None], shape: Shape, value_bytes: int, *arguments: Hashable) -> TensorView:
    return TensorView.new(
        shape, range(len(shape)), _LazyConstant(fill, shape, value_bytes, arguments), value_bytes=value_bytes
    )


def round_up_to_four(count: int) -> int:
    return count + -count % 4


def matrices(weights: Weights, groups: int, value_bytes: int) -> TensorView:
    outputs, inputs, height, width = weights.shape
    shape = groups, height * width, round_up_to_four(inputs), round_up_to_four(outputs // groups)
    return constant(_fill_matrices, shape, value_bytes, weights)


def _fill_matrices(packed: Floats, weights: Weights) -> None:
    (groups, taps, _, _), inputs = packed.shape, weights.shape[1]
    values = weights.read().reshape(groups, -1, inputs, taps).transpose(0, 3, 2, 1)
    packed[:, :, :inputs, : values.shape[3]] = values


def depthwise(weights: Weights, value_bytes: int) -> TensorView:
    channels, _, height, width = weights.shape
    return constant(_fill_depthwise, (height * width, round_up_to_four(channels)), value_bytes, weights)


def _fill_depthwise(packed: Floats, weights: Weights) -> None:
    packed[:, : weights.shape[0]] = weights.read().reshape(weights.shape[0], -1).T


def winograd(weights: Weights, outputs: int, value_bytes: int) -> TensorView:
    shape = (outputs + 2) ** 2, round_up_to_four(weights.shape[1]), round_up_to_four(weights.shape[0])
    return constant(_fill_winograd, shape, value_bytes, weights, outputs)


def _fill_winograd(packed: Floats, weights: Weights, outputs: int) -> None:
    columns, inputs = weights.shape[:2]
    taps = np.ascontiguousarray(weights.read().reshape(columns, inputs, 9).transpose(2, 1, 0)).reshape(9, -1)
    for position, row in zip(packed, _weight_transform(outputs), strict=True):
        position[:inputs, :columns] = (row @ taps).reshape(inputs, columns)


@functools.cache
def _weight_transform(outputs: int) -> Floats:
    """Evaluates a kernel's polynomial at each point, divided by that point's distances from the others, per axis."""
    points = np.array(_POINTS[outputs])
    distances = (points[:, None] - points + np.eye(len(points))).prod(axis=1)
    rows = np.vstack([np.vander(points, 3, increasing=True) / distances[:, None], [0, 0, 1]])
    return np.kron(rows, rows).astype(np.float32)


def biases(bias: Weights | None, outputs: int, groups: int) -> TensorView:
    """Packs biases as fp32. A layer without biases gets zeros, which saves building another kernel."""
    return constant(_fill_biases, (groups, round_up_to_four(outputs // groups)), 4, bias)


def _fill_biases(packed: Floats, bias: Weights | None) -> None:
    if bias:
        packed[:, : bias.size // len(packed)] = bias.read().reshape(len(packed), -1)


def tensor(values: Weights, value_bytes: int) -> TensorView:
    return constant(_fill_tensor, values.shape, value_bytes, values)


def _fill_tensor(packed: Floats, values: Weights) -> None:
    packed[...] = values.read()


def table(entries: NDArray[np.int32], axis: int, rank: int) -> TensorView:
    """Returns a constant with a row of entries for each position along one axis."""
    whole = TensorView.new((entries.size,), None, lambda: np.ascontiguousarray(entries, np.int32), value_bytes=4)
    shape = tuple(len(entries) if index == axis else 1 for index in range(rank))
    return TensorView(whole.buffer, 0, shape, (entries.size // len(entries),) * rank)
