"""Reads the layers that slide a window, and InnerProduct, which has the same format of weights."""

import math
from dataclasses import replace

import numpy as np

from sightd.core import limits
from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.composites.arithmetic import GlobalPool
from sightd.graph.composites.resizing import AdaptivePool
from sightd.graph.composites.sliding import Deconv, Dense, LocalResponse, MeanPool, PaddedConv
from sightd.graph.ncnn.arrays import read_tagged, read_untagged, read_weight_scales
from sightd.graph.ncnn.param import UNSET, Layer
from sightd.graph.symbolic import AnyOp
from sightd.graph.weights_file import WeightsFile

SAME_UPPER, SAME_LOWER = -233, -234
POOL_ROUNDINGS: tuple[ops.Rounding, ...] = ("ceil", "floor", "same_upper", "same_lower")
# Above this, the int8 key also says that an output scale is stored.
_REQUANTIZES = 100


def _pair(layer: Layer, width_key: int, default: int, meaning: str) -> ops.Pair:
    width = layer.count(width_key, meaning, default, limits.MAX_WINDOW)
    return layer.count(width_key + 10, meaning, width, limits.MAX_WINDOW), width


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
    def values(count: int, needs: str) -> list[float]:
        if len(found := layer.array(10)) != count:
            raise layer.error(f"{needs}, but has {len(found)}")
        return [float(value) for value in found]

    match layer.integer(9, 0, "activation", 0, 6):
        case 1:
            return ops.Leaky(0.0)
        case 2:
            return ops.Leaky(*values(1, "a leaky activation needs one slope, as in -23310=1,0.1"))
        case 3:
            return ops.Clip(*values(2, "a clip needs two bounds, as in -23310=2,0.0,6.0"))
        case 4:
            return ops.Sigmoid()
        case 5:
            return ops.Mish()
        case 6:
            return ops.HardSwish(*values(2, "a hard swish needs two values, as in -23310=2,0.1666667,0.5"))
    return None


def _conv(layer: Layer, file: WeightsFile, window: ops.Window, *, bias_key: int, count_key: int, int8: int) -> ops.Conv:
    activation, outputs = _fused_activation(layer), layer.count(0, "outputs")
    grouped = layer.kind.endswith("DepthWise")
    groups = layer.count(7, "groups", 1, outputs) if grouped else 1
    count = layer.count(count_key, "weight count", high=limits.MAX_WEIGHTS)
    inputs, spare = divmod(count, outputs * math.prod(window.kernel))
    if spare or outputs % groups:
        raise layer.error(
            f"{count:,} weights do not divide into {outputs} outputs in {groups} group(s) "
            f"with a {window.kernel[1]}x{window.kernel[0]} kernel"
        )
    weights, stored_as_int8 = read_tagged(file, (outputs, inputs, *window.kernel), layer.title, int8=bool(int8))
    bias = read_untagged(file, outputs, layer.title) if layer.flag(bias_key) else None
    conv = ops.Conv(weights, bias, window, groups, activation)
    if not int8:
        return conv

    if count // outputs > limits.MAX_INT8_TERMS:
        raise layer.error(f"sums more than the limit of {limits.MAX_INT8_TERMS:,} int8 products, which may overflow")
    if grouped and int8 % _REQUANTIZES not in (1, 2):
        raise layer.error(f"8={int8} (int8 scales) must be 1, 2, 101 or 102")
    scales = read_weight_scales(
        file, outputs if not grouped else groups if int8 % _REQUANTIZES == 1 else 1, layer.title
    )
    input_scale = read_untagged(file, 1, layer.title)
    requantizes = int8 > _REQUANTIZES and layer.kind != "InnerProduct"
    quantization = ops.Quantization(scales, input_scale, read_untagged(file, 1, layer.title) if requantizes else None)
    return replace(conv, weights=weights if stored_as_int8 else _quantized(weights, scales), quantization=quantization)


def _quantized(weights: ops.Weights, scales: ops.Weights) -> ops.Weights:
    def quantize(values: Floats) -> Floats:
        rows = values.reshape(scales.size, -1)
        return ops.quantized(rows, np.nan_to_num(scales.read())[:, None]).reshape(values.shape)

    return weights.changed(quantize)


def _int8_form(layer: Layer) -> int:
    return layer.integer(8, 0, "int8 scales", 0, 2 * _REQUANTIZES - 1)


def convolution(layer: Layer, file: WeightsFile) -> AnyOp:
    layer.refuse(19, "with dynamic weights")
    value = layer.real(18, 0)
    conv = _conv(layer, file, _conv_window(layer), bias_key=5, count_key=6, int8=_int8_form(layer))
    return PaddedConv(conv, int(value) if conv.quantization else value) if value else conv


def inner_product(layer: Layer, file: WeightsFile) -> AnyOp:
    if _int8_form(layer) in range(3, _REQUANTIZES):
        layer.refuse(8, "with this kind of quantisation")
    return Dense(_conv(layer, file, ops.Window((1, 1)), bias_key=1, count_key=2, int8=_int8_form(layer)))


def deconvolution(layer: Layer, file: WeightsFile) -> AnyOp:
    layer.refuse(28, "with dynamic weights")
    right = layer.integer(18, 0, "output padding", 0, limits.MAX_PADDING)
    bottom = layer.integer(19, right, "output padding", 0, limits.MAX_PADDING)
    width = layer.integer(20, 0, "output size", 0, limits.MAX_RESIZED_SIDE)
    height = layer.integer(21, width, "output size", 0, limits.MAX_RESIZED_SIDE)
    conv = _conv(layer, file, _conv_window(layer), bias_key=5, count_key=6, int8=0)
    return Deconv(conv, (bottom, right), (height, width) if height and width else None)


def pooling(layer: Layer, _: WeightsFile) -> AnyOp:
    mean = layer.choice(0, "type", (False, True))
    if layer.flag(4):
        return GlobalPool(mean)
    if layer.flag(7):
        written = layer.integer(8, 0, "output size", UNSET, limits.MAX_RESIZED_SIDE)
        height, width = (
            None if layer.number(key, written) == UNSET else layer.count(key, "output size", written) for key in (18, 8)
        )
        return AdaptivePool("mean" if mean else "max", (height, width))
    window = ops.Window(
        _pair(layer, 1, 0, "kernel"),
        _pair(layer, 2, 1, "stride"),
        padding=_padding(layer, left=3, right=14, top=13, bottom=15),
        rounding=layer.choice(5, "padding mode", POOL_ROUNDINGS),
    )
    return MeanPool(window, layer.flag(6)) if mean else ops.MaxPool(window)


def local_response(layer: Layer, _: WeightsFile) -> AnyOp:
    across_channels, size = layer.choice(0, "region", (True, False)), layer.count(1, "size", 5, limits.MAX_WINDOW)
    return LocalResponse(across_channels, size, alpha=layer.real(2, 1), beta=layer.real(3, 0.75), bias=layer.real(4, 1))
