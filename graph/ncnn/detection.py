"""Reads the last layers of detectors. An output layer is removed, and becomes the settings of a head."""

import struct

from sightd.core import limits
from sightd.graph.composites.priors import CaffePriors, MxnetPriors
from sightd.graph.model import SsdDecoding, YoloDecoding, YoloScale
from sightd.graph.ncnn.param import UNSET, Layer, Number
from sightd.graph.symbolic import AnyOp
from sightd.graph.weights_file import WeightsFile

_DEFAULT_VARIANCES = 0.1, 0.1, 0.2, 0.2
_MAX_PRIOR_VALUES = 32


def prior_box(layer: Layer, _: WeightsFile) -> AnyOp:
    sizes, larger, ratios = (tuple(map(float, layer.array(key))) for key in (0, 1, 2))
    if not sizes or min(sizes + larger + ratios) <= 0 or len(larger) not in (0, len(sizes)):
        raise layer.error("needs sizes and ratios above 0, and a larger size for each size or for none")
    if max(len(sizes), len(ratios)) > _MAX_PRIOR_VALUES:
        raise layer.error(f"has more than the limit of {_MAX_PRIOR_VALUES} sizes or ratios")
    width, height = (None if layer.number(key, 0) == UNSET else layer.count(key, "picture size") for key in (9, 10))
    across, down = (None if (step := layer.real(key, UNSET)) == UNSET else step for key in (11, 12))
    if 0 in (across, down):
        raise layer.error(f"a step of 0 puts every box in one place; write {UNSET} for a step of one cell")
    clip, offset = layer.flag(8), layer.real(13, 0)
    if len(layer.inputs) == 1 and not (width and height):
        if width or height or larger or not ratios:
            raise layer.error("needs the picture as its second input, or the picture's size")
        return MxnetPriors(sizes, ratios, clip, (across, down), offset)
    variances = _variances(layer, 3)
    form = layer.flag(7, True), clip, (width, height), (across, down), offset, layer.flag(14), layer.flag(15)
    return CaffePriors(sizes, larger, ratios, variances, *form)


def _variances(layer: Layer, first_key: int) -> tuple[float, ...]:
    return tuple(layer.real(key, default) for key, default in enumerate(_DEFAULT_VARIANCES, first_key))


def _nms_overlap(layer: Layer, key: int, default: float) -> float:
    if not 0 < (overlap := layer.real(key, default)) <= 1:
        raise layer.error(f"{key}={overlap} (NMS overlap) must be above 0 and at most 1")
    return overlap


def read_ssd_output(layer: Layer) -> SsdDecoding:
    if len(set(layer.inputs)) != 3 or len(layer.inputs) != 3:
        raise layer.error("needs three inputs: offsets, scores and priors")
    classes = None if layer.number(0, 0) == UNSET else layer.count(0, "classes")
    return SsdDecoding(classes, _variances(layer, 5), _nms_overlap(layer, 1, 0.05))


def read_yolo_output(layer: Layer) -> YoloDecoding:
    per_cell = layer.integer(1, 5, "boxes per cell", 1, 64)
    sides, strides = layer.array(4), layer.array(6)
    anchors = list(zip(map(float, sides[::2]), map(float, sides[1::2]), strict=False))
    mask = [mask_entry(entry) for entry in layer.array(5)]
    count = len(layer.inputs)
    if not count or len(sides) % 2 or len(mask) < count * per_cell or len(strides) < count:
        raise layer.error(
            f"{count} inputs of {per_cell} boxes need pairs of anchors, {count * per_cell} mask entries "
            f"and {count} scales, but there are {len(sides)}, {len(mask)} and {len(strides)} values"
        )
    if any(entry not in range(len(anchors)) for entry in mask) or min(*sides, *strides) <= 0:
        raise layer.error(f"the mask must pick from its {len(anchors)} anchors, and sizes must be above 0")
    nms_iou = _nms_overlap(layer, 3, 0.45)
    layer.number(2, 0)
    scales = tuple(
        YoloScale(name, tuple(anchors[int(entry)] for entry in mask[index * per_cell :][:per_cell]), strides[index])
        for index, name in enumerate(layer.inputs)
    )
    return YoloDecoding(layer.integer(0, 20, "classes", 1, limits.MAX_CHANNELS), scales, nms_iou)


def mask_entry(entry: Number) -> Number:
    # ncnn's tools print this float array through its integer view: 1065353216 is 1.0.
    if isinstance(entry, int) and 1 << 23 <= entry < 1 << 31:
        return float(struct.unpack("<f", struct.pack("<i", entry))[0])
    return entry
