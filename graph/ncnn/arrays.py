"""The arrays of a .bin file. Weights start with a tag that names their encoding; biases have no tag."""

import math
from typing import BinaryIO

import numpy as np

from sightd.core.errors import ModelError
from sightd.core.records import Shape
from sightd.graph.ops import Weights
from sightd.graph.weights_file import Reader, WeightsFile

_FP32_TAGS = (0, 0x0002C056)
_FP16_TAG = 0x01306B47
_INT8_TAG = 0x000D4B38


def read_tagged(file: WeightsFile, shape: Shape, layer: str, *, int8: bool = False) -> tuple[Weights, bool]:
    """Returns the array, and whether it is stored as int8."""
    count = math.prod(shape)
    read_tag = file.take("<u4", 1, layer)
    tag = int(read_tag()[0]) if file.path else 0
    if tag in _FP32_TAGS:
        read = file.take("<f4", count, layer)
    elif tag == _FP16_TAG:
        read = file.take("<f2", count, layer)
    elif tag == _INT8_TAG and int8:
        read = file.take("i1", count, layer)
    elif tag == _INT8_TAG:
        raise ModelError(f"{file.path}: {layer} has int8 weights, but its graph is float: they are not partners")
    else:
        read = _looked_up(file.take("<f4", 256, layer), file.take("u1", count, layer))
    return file.weights(shape, layer, read), tag == _INT8_TAG


def read_untagged(file: WeightsFile, count: int, layer: str) -> Weights:
    return file.weights((count,), layer, file.take("<f4", count, layer))


def read_weight_scales(file: WeightsFile, count: int, layer: str) -> Weights:
    """The quantiser divides by a channel's largest weight, so a dead channel's scale is infinite."""
    return file.weights((count,), layer, file.take("<f4", count, layer), allow_infinity=True)


def write_int8(file: BinaryIO, weights: Weights) -> None:
    file.write(_INT8_TAG.to_bytes(4, "little"))
    file.write(weights.read().astype(np.int8).tobytes())
    file.write(bytes(-weights.size % 4))


def write_tagged(file: BinaryIO, weights: Weights, layer: str, *, fp16: bool) -> None:
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(weights.read(), "<f2" if fp16 else "<f4")
    if fp16 and not np.isfinite(values).all():
        raise ModelError(f"{layer} has weights beyond fp16's 65,504; store them as fp32")
    file.write((_FP16_TAG if fp16 else 0).to_bytes(4, "little"))
    file.write(values.data)
    file.write(bytes(-values.nbytes % 4))


def write_untagged(file: BinaryIO, weights: Weights) -> None:
    file.write(weights.read().astype("<f4").tobytes())


def _looked_up(table: Reader, indices: Reader) -> Reader:
    return lambda: table()[indices()]
