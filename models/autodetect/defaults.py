"""The default preprocessing, input size and head options of each kind of model, for when no file states them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.graph import ops
from sightd.graph.model import YoloScale
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.autodetect.features import GraphFeatures
from sightd.models.cards.labels import COCO_LABELS, VOC_LABELS
from sightd.plugins.heads.anchors import YOLOV3_ANCHORS, YOLOV3_TINY_ANCHORS, YOLOV7_ANCHORS, Anchors
from sightd.plugins.heads.boxes import boxes_and_scores, is_rows
from sightd.plugins.heads.checks import listed
from sightd.plugins.heads.detr import COCO_ID_COUNT
from sightd.plugins.heads.fastestv2 import FASTESTV2_ANCHORS
from sightd.plugins.heads.tables import coarsest_first, grid_shape
from sightd.plugins.heads.yolov5 import is_decoded

DEFAULT_SIZE = (416, 416)
END_TO_END_IOU = 0.7
"""For models that are trained to need no suppression. They still give about 1 in 100 confident boxes twice."""
_DETR_SIZE = (640, 640)

ULTRALYTICS_INPUT = Preprocessing(resize="letterbox", pad=114)
YOLOX_INPUT = Preprocessing("bgr", scale=(1,), resize="letterbox-topleft", pad=114)
NANODET_INPUT = Preprocessing("bgr", (103.53, 116.28, 123.675), (0.017429, 0.017507, 0.017125), "letterbox", 0)
FASTESTDET_INPUT = Preprocessing("bgr")
_MOBILENET_SSD_INPUT = Preprocessing("bgr", (127.5,), (0.007843,))
_CAFFE_INPUT = Preprocessing("bgr", (104, 117, 123), (1,))
_TORCHVISION_INPUT = Preprocessing("rgb", (123.675, 116.28, 103.53), (0.017125, 0.017507, 0.017429))
_CAFFE_CROP = (227, 227)

NORMALISATIONS = tuple(
    (known.in_colour("rgb").mean, known.in_colour("rgb").scale)
    for known in (ULTRALYTICS_INPUT, YOLOX_INPUT, _TORCHVISION_INPUT, _MOBILENET_SSD_INPUT, _CAFFE_INPUT)
)
"""Each mean and scale that is in common use, for RGB."""
USUAL_INPUTS = {
    "boxes": ULTRALYTICS_INPUT,
    "classifier": _TORCHVISION_INPUT,
    "fastestdet": FASTESTDET_INPUT,
    "fastestv2": FASTESTDET_INPUT,
    "nanodet": NANODET_INPUT,
    "ssd": _MOBILENET_SSD_INPUT,
    "yolov5": ULTRALYTICS_INPUT,
    "yolov8": ULTRALYTICS_INPUT,
    "yolox": YOLOX_INPUT,
}
"""Each head's input, where no graph says more. That of any other head is darknet's."""


@dataclass(frozen=True)
class HeadDefaults:
    title: str
    preprocessing: Preprocessing = Preprocessing()  # noqa: RUF009
    options: Mapping[str, object] = field(default_factory=dict)
    """The head's options that can be read from the graph."""
    size: Size = DEFAULT_SIZE
    anchors: Mapping[int, tuple[str, Anchors]] | None = None
    """The default anchors and their model's name for each number of outputs, if the graph lacks the anchors."""
    labels: tuple[str, tuple[str, ...]] = ("COCO", COCO_LABELS)
    """The name and the labels of the data set that such a model is usually trained on."""
    nms_iou: float | None = None


def _yolov3(features: GraphFeatures) -> HeadDefaults:
    graph, blobs = features.graph, coarsest_first(features.blobs)
    preprocessing = Preprocessing(resize="letterbox" if graph.letterbox else "stretch")
    stated = {scale.tensor: scale for scale in graph.yolo.scales} if graph.yolo else {}
    if not graph.yolo or any(blob.name not in stated or len(blob.shape) != 3 for blob in blobs):
        defaults = {3: ("YOLOv3", YOLOV3_ANCHORS), 2: ("YOLOv3-tiny", YOLOV3_TINY_ANCHORS)}
        return HeadDefaults("YOLOv3", preprocessing, anchors=defaults)

    anchors, scales_x_y, new_coords = [], [], graph.yolo.new_coords
    for blob in blobs:
        scale, stride = stated[blob.name], graph.size[0] / grid_shape(blob)[0]
        folded = _folded_scale_x_y(scale, stride, squashed=bool(features.sigmoid_widths))
        factor = stride * folded / scale.stride if scale.stride else 1
        anchors.append(tuple(round(side * factor, 4) for pair in scale.anchors for side in pair))
        scales_x_y.append(scale.scale_x_y * folded)
        new_coords |= folded == 2
    scale_x_y = tuple(scales_x_y[:1] if len(set(scales_x_y)) == 1 else scales_x_y)
    options = {"anchors": tuple(anchors), "scale_x_y": scale_x_y, "new_coords": new_coords}
    return HeadDefaults("YOLOv3", preprocessing, options)


def _folded_scale_x_y(scale: YoloScale, stride: float, *, squashed: bool) -> float:
    """darknet2ncnn multiplies scale_x_y into the stride. It is 2 only with new_coords, whose grids are sigmoids."""
    if not scale.stride or math.isclose(scale.stride, stride, rel_tol=1e-4):
        return 1
    ratio = round(scale.stride / 2.0 ** round(math.log2(stride)), 4)
    return ratio if 1 < ratio < 2 or (ratio == 2 and squashed) else 1


def _yolov5(features: GraphFeatures) -> HeadDefaults:
    if not is_decoded(features.blobs):
        options = {"logits": not features.sigmoid_widths}
        anchors = ("YOLOv7", YOLOV7_ANCHORS) if features.has_elan else ("YOLOv5", YOLOV3_ANCHORS)
        return HeadDefaults("YOLOv5", ULTRALYTICS_INPUT, options, anchors={3: anchors})
    if not features.decodes_boxes:
        raise ModelError(
            f"the YOLOv5 head takes one matrix only if the graph has decoded it, and {listed(features.blobs)} is raw; "
            'state another "head", or as "outputs" the blob of each stride',
            "head",
        )
    return HeadDefaults("YOLOv5", ULTRALYTICS_INPUT)


def _yolov8(features: GraphFeatures) -> HeadDefaults:
    return HeadDefaults("YOLOv8", ULTRALYTICS_INPUT, {"decoded": features.decodes_boxes})


def _yolox(features: GraphFeatures) -> HeadDefaults:
    options = {"decoded": features.decodes_boxes, "logits": not features.sigmoid_widths}
    # YOLOX starts by folding each 2x2 pixels into channels. YOLOv6 does not, and wants other pictures.
    is_yolox = features.stem_channels == 4 * features.graph.channels
    return HeadDefaults("YOLOX", YOLOX_INPUT if is_yolox else ULTRALYTICS_INPUT, options)


def _nanodet(features: GraphFeatures) -> HeadDefaults:
    options: dict[str, object] = {"logits": not features.sigmoid_widths}
    if len(features.tail_widths) == len(features.sigmoid_widths) == 1:
        bins, spare = divmod(max(features.tail_widths) - max(features.sigmoid_widths), 4)
        if bins > 1 and not spare:
            options["bins"] = bins
    return HeadDefaults("NanoDet", NANODET_INPUT, options)


def _fastestdet(features: GraphFeatures) -> HeadDefaults:
    return HeadDefaults("FastestDet", FASTESTDET_INPUT, size=(352, 352))


def _fastestv2(features: GraphFeatures) -> HeadDefaults:
    anchors = {2: ("Yolo-FastestV2", FASTESTV2_ANCHORS)}
    return HeadDefaults("Yolo-FastestV2", FASTESTDET_INPUT, size=(352, 352), anchors=anchors)


def _ssd(features: GraphFeatures) -> HeadDefaults:
    ssd = features.graph.ssd
    options = {"variances": tuple(ssd.variances), "classes_first": ssd.classes is None} if ssd else {}
    return HeadDefaults("SSD", _MOBILENET_SSD_INPUT, options, (300, 300), labels=("Pascal VOC", VOC_LABELS))


def _boxes(features: GraphFeatures) -> HeadDefaults:
    nms, is_detr = features.graph.nms, features.picks_queries
    preprocessing = Preprocessing() if is_detr else ULTRALYTICS_INPUT
    if boxes_and_scores(features.blobs):
        return HeadDefaults("box list", preprocessing, {"centres": bool(nms and nms.centres)}, _DETR_SIZE)
    # Ultralytics' RT-DETR ranks its boxes, but leaves them as its queries gave them.
    as_queries = is_detr and is_rows(features.blobs) and features.graph.from_ultralytics
    options = {"classes": features.ranked_classes or 0, "centres": as_queries, "normalised": as_queries}
    return HeadDefaults("box list", preprocessing, options, _DETR_SIZE, nms_iou=END_TO_END_IOU)


def _detr(features: GraphFeatures) -> HeadDefaults:
    """The first DETR has learnt queries and a softmax. Those that took its COCO ids also took its normalisation."""
    pair = boxes_and_scores(features.blobs)
    columns = pair[1].shape[1] if pair else 0
    is_first_detr = bool(pair) and not features.picks_queries and columns != COCO_ID_COUNT
    options = {"logits": bool(pair), "softmax": is_first_detr}
    if pair and (source := features.probabilities.get(pair[1].name)):
        # The graph may have dropped the column for no object, too.
        is_whole = features.graph.shapes[source.output] == pair[1].shape
        options = {"logits": False, "softmax": isinstance(source.op, ops.Softmax) and is_whole}
    is_rf_detr = {blob.name for blob in features.blobs} == {"dets", "labels"}
    is_normalised = is_rf_detr or is_first_detr or columns == COCO_ID_COUNT
    preprocessing = _TORCHVISION_INPUT if is_normalised else Preprocessing()
    return HeadDefaults("DETR", preprocessing, options, _DETR_SIZE, nms_iou=END_TO_END_IOU)


def _classifier(features: GraphFeatures) -> HeadDefaults:
    preprocessing = _CAFFE_INPUT if features.graph.declared_size == _CAFFE_CROP else _TORCHVISION_INPUT
    options = {"logits": not (features.has_softmax or features.sigmoid_widths)}
    return HeadDefaults("classifier", preprocessing, options, (224, 224), labels=("", ()))


HEAD_DEFAULTS: dict[str, Callable[[GraphFeatures], HeadDefaults]] = {
    "classifier": _classifier,
    "fastestdet": _fastestdet,
    "fastestv2": _fastestv2,
    "nanodet": _nanodet,
    "ssd": _ssd,
    "yolov3": _yolov3,
    "yolov5": _yolov5,
    "yolov8": _yolov8,
    "yolox": _yolox,
    # These fit many outputs, so a trial takes them last.
    "boxes": _boxes,
    "detr": _detr,
}


def can_be_tried(head: str, labels: Sequence[str]) -> bool:
    """Whether the model should find what the built-in photos show: people, a cat, or ImageNet's classes."""
    if head == "classifier":
        return len(labels) in (1000, 1001)
    return any(label.lower() in ("person", "cat") for label in labels)


def describe_input(preprocessing: Preprocessing) -> str:
    less = f" less {_numbers(preprocessing.mean)}," if any(preprocessing.mean) else ""
    scale = "1/255" if preprocessing.scale == Preprocessing.scale else _numbers(preprocessing.scale)
    return f"{preprocessing.colour.upper()}{less} scaled by {scale}, resized by {preprocessing.resize}"


def _numbers(values: tuple[float, ...]) -> str:
    return f"{values[0]:g}" if len(values) == 1 else f"[{', '.join(f'{value:g}' for value in values)}]"
