"""What each ncnn layer's numeric keys mean, as operators."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from sightd.core import limits
from sightd.graph import ops
from sightd.graph.model import YoloDecoding, YoloScale
from sightd.graph.ncnn.arrays import read_bare, read_tagged
from sightd.graph.ncnn.param import Layer, Number
from sightd.graph.weights_file import WeightsFile

SAME_UPPER, SAME_LOWER = -233, -234
PERMUTE_ORDERS = ((0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0))
POOL_ROUNDINGS: tuple[ops.Rounding, ...] = ("ceil", "floor", "same_upper", "same_lower")


class UnsupportedError(Exception):
    """The layer is valid ncnn, in a form that has no operator here. The text completes its type's name."""


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise UnsupportedError(otherwise)


def _pair(layer: Layer, width_key: int, default: int, meaning: str) -> ops.Pair:
    width = layer.integer(width_key, default, meaning, 1, limits.MAX_WINDOW)
    return layer.integer(width_key + 10, width, meaning, 1, limits.MAX_WINDOW), width


def _padding(layer: Layer, *, left: int, right: int, top: int, bottom: int) -> ops.Padding:
    def read(key: int, default: int) -> int:
        return layer.integer(key, default, "padding", 0, limits.MAX_PADDING)

    before_x = read(left, 0)
    before_y = read(top, before_x)
    return ops.Padding(before_y, read(bottom, before_y), before_x, read(right, before_x))


def _conv_window(layer: Layer) -> ops.Window:
    geometry = _pair(layer, 1, 0, "kernel"), _pair(layer, 3, 1, "stride"), _pair(layer, 2, 1, "dilation")
    mode = layer.number(4, 0)
    if mode in (SAME_UPPER, SAME_LOWER) and all(layer.number(key, mode) == mode for key in (14, 15, 16)):
        return ops.Window(*geometry, rounding="same_upper" if mode == SAME_UPPER else "same_lower")
    return ops.Window(*geometry, _padding(layer, left=4, right=15, top=14, bottom=16))


def _fused_activation(layer: Layer) -> ops.Activation | None:
    kind = layer.integer(9, 0, "activation", 0, 6)
    _require(kind in (0, 1, 2, 4), f"with the fused activation 9={kind}")
    if kind != 2:
        return {0: None, 1: ops.Leaky(0.0), 4: ops.Sigmoid()}[kind]
    if len(slope := layer.array(10)) != 1:
        raise layer.error(f"a leaky activation needs one slope, as in -23310=1,0.1, but has {len(slope)}")
    return ops.Leaky(float(slope[0]))


def _convolution(layer: Layer, file: WeightsFile) -> ops.Op:
    _require(layer.number(8, 0) == 0, "in int8")
    _require(layer.number(19, 0) == 0, "with dynamic weights")
    _require(layer.number(18, 0) == 0, "with a padding value")
    window, activation = _conv_window(layer), _fused_activation(layer)
    outputs = layer.integer(0, 0, "outputs", 1, limits.MAX_CHANNELS)
    groups = layer.integer(7, 1, "groups", 1, outputs) if layer.kind == "ConvolutionDepthWise" else 1
    count = layer.integer(6, 0, "weight count", 1, limits.MAX_WEIGHTS)
    inputs, spare = divmod(count, outputs * window.kernel[0] * window.kernel[1])
    if spare or outputs % groups:
        raise layer.error(
            f"{count:,} weights do not divide into {outputs} outputs in {groups} group(s) "
            f"with a {window.kernel[1]}x{window.kernel[0]} kernel"
        )
    name = f"layer {layer.name}"
    weights = read_tagged(file, (outputs, inputs, *window.kernel), name)
    bias = read_bare(file, outputs, name) if layer.integer(5, 0, "has bias", 0, 1) else None
    return ops.Conv(weights, bias, window, groups, activation)


def _pooling(layer: Layer, _: WeightsFile) -> ops.Op:
    _require(layer.number(4, 0) == 0 and layer.number(7, 0) == 0, "(global or adaptive)")
    _require(layer.number(0, 0) == 0, "(mean)")
    return ops.MaxPool(
        ops.Window(
            _pair(layer, 1, 0, "kernel"),
            _pair(layer, 2, 1, "stride"),
            padding=_padding(layer, left=3, right=14, top=13, bottom=15),
            rounding=POOL_ROUNDINGS[layer.integer(5, 0, "padding mode", 0, 3)],
        )
    )


def _binary(layer: Layer, _: WeightsFile) -> ops.Op:
    layer.number(2, 0)
    _require(layer.number(0, 0) == 0 and layer.number(1, 0) == 0, "other than a sum of two blobs")
    return ops.Add()


def _eltwise(layer: Layer, _: WeightsFile) -> ops.Op:
    _require(layer.number(0, 0) == 1 and set(layer.array(1)) <= {1}, "other than a plain sum")
    return ops.Add()


def _concat(layer: Layer, _: WeightsFile) -> ops.Op:
    _require(layer.number(0, 0) in (0, -3), "along an axis other than channels")
    return ops.Concat()


def _interp(layer: Layer, _: WeightsFile) -> ops.Op:
    down, across = layer.number(1, 1), layer.number(2, 1)
    sized = (layer.number(3, 0) and layer.number(4, 0)) or layer.number(5, 0) or 9 in layer.values
    whole = all(scale == int(scale) and 1 <= scale <= limits.MAX_WINDOW for scale in (down, across))
    _require(layer.number(0, 0) == 1 and whole and not sized, "other than nearest by a whole factor")
    return ops.Upsample((int(down), int(across)))


def _permute(layer: Layer, _: WeightsFile) -> ops.Op:
    order = layer.integer(0, 0, "order", 0, 23)
    _require(order < len(PERMUTE_ORDERS), "of four axes")
    return ops.Permute(PERMUTE_ORDERS[order])


class LayerType(NamedTuple):
    read: Callable[[Layer, WeightsFile], ops.Op]
    inputs: range = range(1, 2)


_SEVERAL = limits.MAX_LAYER_TENSORS + 1
LAYER_TYPES = {
    "BinaryOp": LayerType(_binary, range(2, 3)),
    "Concat": LayerType(_concat, range(1, _SEVERAL)),
    "Convolution": LayerType(_convolution),
    "ConvolutionDepthWise": LayerType(_convolution),
    "Eltwise": LayerType(_eltwise, range(2, _SEVERAL)),
    "Interp": LayerType(_interp),
    "Permute": LayerType(_permute),
    "Pooling": LayerType(_pooling),
    "ReLU": LayerType(lambda layer, _: ops.Leaky(float(layer.number(0, 0)))),
    "Sigmoid": LayerType(lambda *_: ops.Sigmoid()),
    "Split": LayerType(lambda *_: ops.Identity()),
}


def read_yolo_output(layer: Layer) -> YoloDecoding:
    per_cell = layer.integer(1, 5, "boxes per cell", 1, 64)
    sides, strides = layer.array(4), layer.array(6)
    anchors = list(zip(map(float, sides[::2]), map(float, sides[1::2]), strict=False))
    mask = [_mask_entry(entry) for entry in layer.array(5)]
    count = len(layer.inputs)
    if not count or len(sides) % 2 or len(mask) < count * per_cell or len(strides) < count:
        raise layer.error(
            f"{count} inputs of {per_cell} boxes need pairs of anchors, {count * per_cell} mask entries "
            f"and {count} scales, but there are {len(sides)}, {len(mask)} and {len(strides)} values"
        )
    if any(entry not in range(len(anchors)) for entry in mask) or min(*sides, *strides) <= 0:
        raise layer.error(f"the mask must pick from its {len(anchors)} anchors, and sizes must be above 0")
    if not 0 < (nms_iou := layer.number(3, 0.45)) <= 1:
        raise layer.error(f"3={nms_iou} (NMS overlap) must be above 0 and at most 1")
    layer.number(2, 0)
    scales = tuple(
        YoloScale(name, tuple(anchors[int(entry)] for entry in mask[at * per_cell :][:per_cell]), strides[at])
        for at, name in enumerate(layer.inputs)
    )
    return YoloDecoding(layer.integer(0, 20, "classes", 1, limits.MAX_CHANNELS), scales, nms_iou)


def _mask_entry(entry: Number) -> Number:
    # ncnn's tools print this float array through its integer view: 1065353216 is 1.0.
    if isinstance(entry, int) and 1 << 23 <= entry < 1 << 31:
        return float(struct.unpack("<f", struct.pack("<i", entry))[0])
    return entry
