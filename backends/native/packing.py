"""Rearranges weights into the order in which the kernels read them. kernels.h gives each layout."""

import functools
import math
import weakref
from collections.abc import Callable, Hashable
from typing import Concatenate, ParamSpec

import numpy as np

from sightd.backends.native.steps import round_up
from sightd.core.records import Floats
from sightd.graph.memory import ALIGNMENT
from sightd.graph.ops import Weights

P = ParamSpec("P")

SLACK_FLOATS = ALIGNMENT // 4
"""Room for the one vector that a kernel may read past the end."""
WINOGRAD_POSITIONS = 36

_packed: weakref.WeakValueDictionary[Hashable, Floats] = weakref.WeakValueDictionary()


def aligned_zeros(floats: int) -> Floats:
    block = np.zeros(floats + 2 * SLACK_FLOATS, np.float32)
    return block[-block.ctypes.data % ALIGNMENT // 4 :][:floats]


def filled(floats: int, value: float) -> Floats:
    array = aligned_zeros(floats + SLACK_FLOATS)
    array[:] = value
    return array


def copied(values: Floats) -> Floats:
    array = aligned_zeros(values.size)
    array.reshape(values.shape)[...] = values
    return array


def plain(weights: Weights, order: tuple[int, ...] | None = None) -> Floats:
    return copied(weights.read().transpose(order) if order else weights.read())


def _shared(pack: Callable[Concatenate[Weights, P], Floats]) -> Callable[Concatenate[Weights, P], Floats]:
    """Programs for several input sizes of one graph hold one copy of its packed weights."""

    @functools.wraps(pack)
    def pack_once(weights: Weights, /, *args: P.args, **kwargs: P.kwargs) -> Floats:
        key = pack, weights, args, tuple(kwargs.items())
        if (array := _packed.get(key)) is None:
            array = _packed[key] = pack(weights, *args, **kwargs)
        return array

    return pack_once


def pack_bias(bias: Weights | None, channels: int) -> Floats:
    array = aligned_zeros(channels)
    if bias:
        array[:] = bias.read()
    return array


@_shared
def pack_dense(weights: Weights, groups: int, lanes: int, panel_columns: int) -> Floats:
    outputs, inputs = weights.shape[0] // groups, weights.shape[1]
    return _panels(weights.read().reshape(groups, outputs, inputs, -1).transpose(0, 3, 2, 1), lanes, panel_columns)


@_shared
def pack_words(weights: Weights, groups: int, lanes: int, panel_columns: int, word_values: int, split: bool) -> Floats:
    outputs, inputs = weights.shape[0] // groups, weights.shape[1]
    values = weights.read().reshape(groups, outputs, inputs, -1).transpose(0, 1, 3, 2)
    whole = np.zeros((*values.shape[:3], round_up(inputs, word_values)), f"i{4 // word_values}")
    whole[..., :inputs] = values
    packed = _panels(whole.view(np.float32).transpose(0, 2, 3, 1), lanes, panel_columns)
    if split:
        vectors = packed.view(whole.dtype).reshape(-1, lanes, word_values)
        vectors.reshape(-1, word_values, lanes)[...] = vectors.transpose(0, 2, 1).copy()
    return packed


def _panels(matrices: Floats, lanes: int, panel_columns: int) -> Floats:
    """From (group, tap, input, output)."""
    packed = aligned_zeros(math.prod(matrices.shape[:-1]) * round_up(matrices.shape[-1], lanes))
    _fill_panels(packed.reshape(len(matrices), -1), matrices, lanes, panel_columns)
    return packed


@_shared
def pack_winograd(weights: Weights, lanes: int, panel_columns: int, group_columns: int) -> Floats:
    outputs, inputs = weights.shape[:2]
    kernels = weights.read().reshape(outputs, inputs, 9)
    per_column = WINOGRAD_POSITIONS * inputs
    packed = aligned_zeros(per_column * round_up(outputs, lanes))
    for first in range(0, outputs, group_columns):
        taps = np.ascontiguousarray(kernels[first : first + group_columns].T)
        transformed = (_winograd_matrix() @ taps.reshape(9, -1)).reshape(WINOGRAD_POSITIONS, inputs, -1)
        group = packed[first * per_column : (first + group_columns) * per_column]
        _fill_panels(group.reshape(WINOGRAD_POSITIONS, -1), transformed, lanes, panel_columns)
    return packed


def _fill_panels(packed: Floats, matrices: Floats, lanes: int, panel_columns: int) -> None:
    """Cuts each of `matrices` (count, *depth, columns) into panels, which fill a row of `packed`."""
    count, *depth, columns = matrices.shape
    rows = math.prod(depth)
    for first in range(0, columns, panel_columns):
        used = min(panel_columns, columns - first)
        width = round_up(used, lanes)
        panel = packed[:, first * rows : (first + width) * rows].reshape(count, *depth, width)
        panel[..., :used] = matrices[..., first : first + used]


@functools.cache
def _winograd_matrix() -> Floats:
    """Takes a 3x3 kernel to its 36 positions: its polynomial at each point, over the Lagrange divisor."""
    low, high = math.sqrt(0.5), math.sqrt(2)
    points = (0, low, -low, high, -high)
    rows = [np.array([1, p, p * p]) / math.prod(p - other for other in points if other != p) for p in points]
    one_axis = np.array([*rows, (0, 0, 1)])
    return np.kron(one_axis, one_axis).astype(np.float32)
