"""Reads the layers that move values or resize a grid."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import partial

from sightd.core import limits
from sightd.graph import ops
from sightd.graph.composites.indexing import (
    Crop,
    DynamicReshape,
    PadLayer,
    Range,
    Shuffle,
    Side,
    SpaceToDepth,
    Transpose,
    resolve,
)
from sightd.graph.composites.resizing import Resize
from sightd.graph.ncnn.arrays import read_tagged, read_untagged
from sightd.graph.ncnn.expressions import AXIS_NAMES, named_side, read_expressions, side_of
from sightd.graph.ncnn.param import UNSET, Layer, UnsupportedError
from sightd.graph.symbolic import AnyOp, ShapeError, Tensor, show
from sightd.graph.weights_file import WeightsFile

log = logging.getLogger(__name__)

# Each word names the old axes that become w, h, d and c.
_FOUR_AXES = (
    "whdc hwdc wdhc dwhc hdwc dhwc whcd hwcd wchd cwhd hcwd chwd "
    "wdch dwch wcdh cwdh dcwh cdwh hdcw dhcw hcdw chdw dchw cdhw"
)
PERMUTE_ORDERS: dict[int, list[tuple[int, ...]]] = {
    1: [(0,)] * 24,
    2: [(0, 1), (1, 0)],
    3: [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)],
    4: [tuple(map(AXIS_NAMES[4].index, reversed(order))) for order in _FOUR_AXES.split()],
}
_SIZE_KEYS = {"c": 2, "d": 11, "h": 1, "w": 0}
# For each axis: the offset, the length and the margin at the end.
_CROP_KEYS = {"w": (0, 3, 6), "h": (1, 4, 7), "d": (13, 14, 15), "c": (2, 5, 8)}
_NO_BATCH_AXIS = 233


def _axis(layer: Layer, key: int) -> int:
    return layer.integer(key, 0, "axis", -4, 3)


def _length(layer: Layer, key: int, default: int = 0) -> int:
    return layer.integer(key, default, "size", UNSET, limits.MAX_TENSOR_VALUES)


def concat(layer: Layer, _: WeightsFile) -> AnyOp:
    return ops.Concat(_axis(layer, 0))


def permute(layer: Layer, _: WeightsFile) -> AnyOp:
    order = layer.integer(0, 0, "order", 0, 23)
    return Transpose({rank: orders[order] for rank, orders in PERMUTE_ORDERS.items() if order < len(orders)})


def reshape(layer: Layer, file: WeightsFile) -> AnyOp:
    for key in (12, 13):
        layer.refuse(key, "that moves a batch axis", _NO_BATCH_AXIS)
    if layer.number(3, 0) and file.path:
        log.warning("%s: %s: 3=1 (permute first) is ignored, as in ncnn since 2025", layer.place, layer.name)
    if not (sides := read_expressions(layer, 6)[::-1]):
        layer.expect_inputs(1)
        lengths = {name: _length(layer, key, UNSET) for name, key in _SIZE_KEYS.items()}
        rank = next((rank for rank, name in enumerate("whcd") if lengths[name] == UNSET), 4)
        sides = [lengths[name] for name in AXIS_NAMES.get(rank, "")]
    if len(sides) not in AXIS_NAMES:
        raise layer.error("needs a shape of one to four axes")
    return DynamicReshape(tuple(map(_kept_if_zero, sides, AXIS_NAMES[len(sides)])))


def _kept_if_zero(side: Side, name: str) -> Side:
    own = side_of(0, name)
    return (side or own) if isinstance(side, int) else lambda shapes: side(shapes) or own(shapes)


def memory_data(layer: Layer, file: WeightsFile) -> AnyOp:
    lengths = {name: layer.integer(key, 0, "size", 0, limits.MAX_TENSOR_VALUES) for name, key in _SIZE_KEYS.items()}
    rank = max((rank for rank, name in enumerate("whcd", 1) if lengths[name]), default=0)
    if not rank or not all(shape := tuple(lengths[name] for name in AXIS_NAMES[rank])):
        raise layer.error("needs a shape with no side of 0")
    if layer.flag(21, True):
        return ops.Constant(read_untagged(file, math.prod(shape), layer.title).reshaped(shape))
    return ops.Constant(read_tagged(file, shape, layer.title)[0])


def slice_(layer: Layer, _: WeightsFile) -> list[AnyOp]:
    axis, sizes, cuts, count = _axis(layer, 1), layer.integers(0), layer.integers(2), len(layer.outputs)
    if len(cuts) < count - 1 if cuts else len(sizes) < count:
        raise layer.error(f"needs a size for each of its {count} outputs, or the places between them")

    def part(index: int, inputs: Sequence[Tensor]) -> Iterator[Range]:
        along = inputs[0].axis(axis)
        side, edges = inputs[0].shape[along], [0]
        if cuts:
            edges += [*(cut + side if cut < 0 else cut for cut in cuts[: count - 1]), side]
        else:
            for position, size in enumerate(sizes[: index + 1]):
                edges.append(edges[-1] + ((side - edges[-1]) // (count - position) if size == UNSET else size))
        yield along, edges[index], edges[index + 1]

    return [Crop(partial(part, index)) for index in range(count)]


def crop(layer: Layer, _: WeightsFile) -> AnyOp:
    for read, keys in ((partial(read_expressions, layer), (19, 20, 21)), (layer.integers, (9, 10, 11))):
        starts, ends, axes = (read(key) for key in keys)
        if starts and ends:
            return Crop(partial(_between, starts, ends, axes))
    if layer.number(0, 0) == UNSET:
        raise UnsupportedError("whose bounds are a blob's values")
    bounds = {name: tuple(_length(layer, key) for key in keys) for name, keys in _CROP_KEYS.items()}
    layer.expect_inputs(1 if any(length or margin for _, length, margin in bounds.values()) else 2)

    def ranges(inputs: Sequence[Tensor]) -> Iterator[Range]:
        x, *like = inputs
        for axis, name in enumerate(AXIS_NAMES[x.rank]):
            offset, length, margin = bounds[name]
            room = x.shape[axis] - offset - margin
            if like:
                length = named_side(like[0].shape, name) if name != "c" or like[0].rank == x.rank else x.shape[0]
            yield axis, offset, offset + (length if like else room if length == UNSET else min(length, room))

    return Crop(ranges)


def _between(
    starts: Sequence[Side], ends: Sequence[Side], axes: Sequence[Side], inputs: Sequence[Tensor]
) -> Iterator[Range]:
    x = inputs[0]
    along = [x.axis(axis) for axis in resolve(axes, inputs)] or range(x.rank)
    if min(len(starts), len(ends)) < len(along) or len(set(along)) < len(along):
        raise ShapeError(f"it needs one start and one end for each axis that it cuts from {show(x.shape)}")
    for axis, start, end in zip(along, resolve(starts, inputs), resolve(ends, inputs), strict=False):
        side = x.shape[axis]
        start, end = (0 if bound == UNSET else bound for bound in (start, end))
        yield axis, start if start >= 0 else side + start, min(side, end if end > 0 else side + end)


def padding(layer: Layer, file: WeightsFile) -> AnyOp:
    if layer.number(0, 0) == UNSET:
        raise UnsupportedError("whose amounts are a blob's values")
    front, behind, top, bottom, left, right = (
        layer.integer(key, 0, "padding", 0, limits.MAX_CHANNELS) for key in (7, 8, 0, 1, 2, 3)
    )
    count = layer.integer(6, 0, "value count", 0, limits.MAX_CHANNELS)
    return PadLayer(
        ((front, behind), (top, bottom), (left, right)),
        layer.choice(4, "type", ("constant", "edge", "reflect")),
        layer.real(5, 0),
        read_untagged(file, count, layer.title) if count else None,
    )


def shuffle_channel(layer: Layer, _: WeightsFile) -> AnyOp:
    return Shuffle(layer.count(0, "groups", 1), layer.flag(1))


def reorg(layer: Layer, _: WeightsFile) -> AnyOp:
    return SpaceToDepth(layer.count(0, "stride", 1, limits.MAX_WINDOW), "yxc" if layer.flag(1) else "cyx")


def interp(layer: Layer, _: WeightsFile) -> AnyOp:
    kind, scales = layer.count(0, "type", high=3), (layer.real(1, 1), layer.real(2, 1))
    height, width = (layer.integer(key, 0, "size", 0, limits.MAX_RESIZED_SIDE) for key in (3, 4))
    size: tuple[Side, Side] | None = (height, width) if height and width else None
    if sides := read_expressions(layer, 9):
        size = sides[1] if len(sides) > 1 else side_of(0, "h"), sides[0]
    else:
        layer.expect_inputs(2 if layer.flag(5) else 1)
        size = (side_of(1, "h"), side_of(1, "w")) if layer.flag(5) else size
    if not size and not all(1 / limits.MAX_PADDING <= scale <= limits.MAX_PADDING for scale in scales):
        raise layer.error(f"its scales must be from 1/{limits.MAX_PADDING} to {limits.MAX_PADDING}")
    return Resize(("nearest", "linear", "cubic")[kind - 1], (1, 1) if size else scales, size, layer.flag(6))
