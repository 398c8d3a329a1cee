"""Tells from a graph's features which head decodes it."""

from sightd.core.errors import ModelError
from sightd.models.autodetect.features import GraphFeatures
from sightd.plugins.heads.boxes import boxes_and_scores, is_rows, listed_boxes
from sightd.plugins.heads.checks import listed
from sightd.plugins.heads.classifier import is_one_vector
from sightd.plugins.heads.nanodet import stride_pairs
from sightd.plugins.heads.table_head import BOX_FIELDS
from sightd.plugins.heads.tables import is_fields_first, pyramid_of
from sightd.plugins.heads.yolov5 import is_list_of_cells
from sightd.plugins.registry import HEADS

_YOLOV8_BOX_FIELDS = 64
_ANCHORS_PER_CELL = 3


def recognise_head(features: GraphFeatures, *, has_anchors: bool) -> str:
    """`has_anchors` says whether a card states anchors, which only some heads take."""
    graph, blobs = features.graph, features.blobs
    if graph.yolo and {scale.tensor for scale in graph.yolo.scales} >= set(graph.outputs):
        return "yolov3"
    if head := (None if has_anchors else _anchorless_head(features)) or _anchored_head(features):
        return head
    raise ModelError(
        f"sightd cannot tell what kind of model gives {listed(blobs)}; it needs a card that states "
        f'"head" (one of {", ".join(HEADS.names())}), and "outputs" if that head reads other blobs',
        "head",
    )


def _anchored_head(features: GraphFeatures) -> str | None:
    if all(map(is_list_of_cells, features.blobs)):
        return "yolov5"
    if all(len(blob.shape) == 3 for blob in features.blobs):
        classes = features.blobs[0].shape[features.blobs[0].channel_axis] - _ANCHORS_PER_CELL * BOX_FIELDS
        if features.tail_widths == {4 * _ANCHORS_PER_CELL, _ANCHORS_PER_CELL, classes}:
            return "fastestv2"
        # The grids of these look alike, but darknet's YOLOs have neither YOLOv5's swish nor YOLOv7's blocks.
        return "yolov5" if features.has_swish or features.has_elan else "yolov3"
    return None


def _anchorless_head(features: GraphFeatures) -> str | None:
    blobs, size = features.blobs, features.graph.size
    if features.graph.ssd and len(blobs) == 3:
        return "ssd"
    if is_one_vector(blobs):
        return "classifier"
    if head := _box_list_head(features):
        return head
    if stride_pairs(blobs, size) and features.sigmoid_widths:
        return "nanodet"
    if len(blobs) == 1 and len(blobs[0].shape) == 2:
        fields_first = is_fields_first(blobs[0], size)
        fields = blobs[0].shape[not fields_first]
        return _decoded_head(features, fields, fields_first) if features.decodes_boxes else _raw_head(features, fields)
    channels = {blob.shape[blob.channel_axis] for blob in blobs}
    if len(channels) == 1 and all(len(blob.shape) == 3 for blob in blobs):
        head = _raw_head(features, *channels)
        return "fastestdet" if head == "yolox" and len(blobs) == 1 and features.has_softmax else head
    return None


def _box_list_head(features: GraphFeatures) -> str | None:
    blobs = features.blobs
    if features.ranked_classes is not None and (is_rows(blobs) or listed_boxes(blobs)):
        return "boxes"
    if pair := boxes_and_scores(blobs):
        if features.graph.nms or (features.sigmoid_widths and pyramid_of(pair[0].shape[0], features.graph.size)):
            return "boxes"
        return "detr" if features.has_attention else None
    return "detr" if features.picks_queries and [len(blob.shape) for blob in blobs] == [2] else None


def _raw_head(features: GraphFeatures, fields: int) -> str | None:
    """Tells the head by the widths of the convolutions whose channels are joined into the fields of a box."""
    widths = features.tail_widths
    if widths == {4, 1, fields - BOX_FIELDS}:
        return "yolox"
    if widths == {_YOLOV8_BOX_FIELDS, fields - _YOLOV8_BOX_FIELDS} and not features.sigmoid_widths:
        return "yolov8"
    if widths == {fields} and any(
        0 < width < fields and (fields - width) % 4 == 0 for width in features.sigmoid_widths
    ):
        return "nanodet"
    return None


def _decoded_head(features: GraphFeatures, fields: int, fields_first: bool) -> str | None:
    """A convolution of width 1 is an objectness, or the sum over bins. Poses and masks leave fields unexplained."""
    widths = features.tail_widths
    if fields_first:
        return "yolov8" if {fields - 4} <= widths <= {fields - 4, 1, 4, _YOLOV8_BOX_FIELDS} else None
    if widths == {_ANCHORS_PER_CELL * fields}:
        return "yolov5"
    return "yolox" if widths | {1} == {4, 1, fields - BOX_FIELDS} else None
