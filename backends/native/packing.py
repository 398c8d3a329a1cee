"""Rearranges weights into the order in which the kernels read them. kernels.h gives each layout."""

import functools
import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.typing import NDArray

from sightd.backends.native.steps import KernelTable, round_up
from sightd.core.records import Shape
from sightd.graph.memory import ALIGNMENT
from sightd.graph.ops import Weights

P = ParamSpec("P")
Packed = NDArray[Any]

_packed: weakref.WeakKeyDictionary[Weights, dict[Hashable, weakref.ref[Packed]]] = weakref.WeakKeyDictionary()
_in_use: weakref.WeakValueDictionary[Hashable, Packed] = weakref.WeakValueDictionary()
_COMPARED_FIRST = 64


def without_copies(array: Packed) -> Packed:
    """Returns an equal array that a program already holds, or else this one.

    Sizing a graph makes some weights anew, such as those with a batch norm folded in, so only their values tell.
    """
    values = array.reshape(-1)
    sample = values[:: max(1, len(values) // _COMPARED_FIRST)].tobytes()
    known = _in_use.setdefault((array.shape, array.dtype, sample), array)
    return known if known is array or np.array_equal(_bytes(known), _bytes(array)) else array


def _bytes(array: Packed) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def shared(pack: Callable[Concatenate[Weights, P], Packed]) -> Callable[Concatenate[Weights, P], Packed]:
    """Caches a packing function, so that another input size need not read the weights again."""

    @functools.wraps(pack)
    def pack_once(weights: Weights, /, *args: P.args, **kwargs: P.kwargs) -> Packed:
        known, key = _packed.setdefault(weights, {}), (pack, args, tuple(kwargs.items()))
        if key not in known or (array := known[key]()) is None:
            array = without_copies(pack(weights, *args, **kwargs))
            known[key] = weakref.ref(array)
        return array

    return pack_once


def aligned_bytes(count: int) -> NDArray[np.uint8]:
    """Returns zeroed bytes, with room after them for the one vector that a kernel may read past the end."""
    block = np.zeros(count + 2 * ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :][:count]


def zeros(shape: Shape, table: KernelTable) -> Packed:
    return aligned_bytes(math.prod(shape) * table.value_bytes).view(table.dtype).reshape(shape)


@functools.lru_cache(256)
def filled(count: int, value: float, table: KernelTable) -> Packed:
    array = zeros((count + table.lanes,), table)
    array[:] = value
    return array


def copied(values: Packed) -> Packed:
    array = aligned_bytes(values.nbytes).view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


@shared
def plain(weights: Weights, table: KernelTable, order: tuple[int, ...] | None = None) -> Packed:
    return copied(weights.read().transpose(order or range(len(weights.shape))).astype(table.dtype))


@shared
def pack_dense(weights: Weights, groups: int, table: KernelTable) -> Packed:
    outputs, inputs = weights.shape[0] // groups, weights.shape[1]
    return _panels(weights.read().reshape(groups, outputs, inputs, -1).transpose(0, 3, 2, 1), table)


def _panels(matrices: Packed, table: KernelTable) -> Packed:
    """Cuts (group, tap, input, output) into panels of columns. The last is only as many vectors wide as it needs."""
    groups, taps, inputs, columns = matrices.shape
    packed = zeros((groups, taps * inputs * round_up(columns, table.lanes)), table)
    whole = columns - columns % table.tile_columns
    panels = packed[:, : whole * taps * inputs].reshape(groups, -1, taps, inputs, table.tile_columns)
    panels[...] = matrices[..., :whole].reshape(groups, taps, inputs, -1, table.tile_columns).transpose(0, 3, 1, 2, 4)
    packed[:, whole * taps * inputs :].reshape(groups, taps, inputs, -1)[..., : columns - whole] = matrices[..., whole:]
    return packed
