"""Fills in what a card leaves out, from the graph where it can, and logs what it had to assume."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.graph.model import Graph, SizedGraph
from sightd.graph.shapes import with_size
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.card import ModelCard, ModelFiles
from sightd.models.catalogue import YOLOV3_ANCHORS, YOLOV3_TINY_ANCHORS, warn_of_untrained_anchors
from sightd.models.labels import COCO_LABELS, read_labels
from sightd.plugins.heads.yolov3 import BOX_FIELDS, Yolov3Options, coarsest_first
from sightd.plugins.protocols import Blob
from sightd.plugins.registry import HEADS

log = logging.getLogger(__name__)

USUAL_SIZE = (416, 416)
_USUAL_ANCHORS = {3: ("YOLOv3", YOLOV3_ANCHORS), 2: ("YOLOv3-tiny", YOLOV3_TINY_ANCHORS)}


def output_blobs(graph: SizedGraph) -> list[Blob]:
    return [Blob(name, graph.shapes[name], graph.channel_axis(name)) for name in graph.outputs]


def usual_preprocessing(graph: Graph) -> Preprocessing:
    return Preprocessing(
        colour="grey" if graph.channels == 1 else "rgb", resize="letterbox" if graph.letterbox else "stretch"
    )


def complete_card(
    files: ModelFiles,
    graph: Graph,
    *,
    name: str,
    preprocessing: Preprocessing | None = None,
    size: Size | None = None,
    labels: tuple[str, ...] | None = None,
    head: str = ModelCard.head,
    head_options: object = Yolov3Options(),
    nms_iou: float | None = None,
) -> ModelCard:
    assumed: list[str] = []
    if size is None and (size := graph.declared_size) is None:
        size = USUAL_SIZE
        assumed.append(f"an input of {size[0]}x{size[1]}")
    if preprocessing is None:
        preprocessing = usual_preprocessing(graph)
        assumed.append(f"{preprocessing.colour.upper()} scaled by 1/255, resized by {preprocessing.resize}")

    sized, labels_stated = with_size(graph, size), labels is not None
    if isinstance(head_options, Yolov3Options):
        blobs = coarsest_first(output_blobs(sized))
        if not head_options.anchors:
            head_options = Yolov3Options(_anchors(sized, blobs, files, assumed))
        if labels is None:
            boxes = len(head_options.anchors[0]) // 2
            labels = _labels(files, blobs[0].shape[blobs[0].channel_axis] // boxes - BOX_FIELDS, assumed)
    if labels is None:
        raise ModelError(f'the head "{head}" needs "labels"')
    try:
        HEADS.load(head)(head_options, output_blobs(sized), size, len(labels))
    except ModelError as error:
        beside = _names_beside(files)
        culprit = beside if error.setting == "labels" and not labels_stated and os.path.exists(beside) else files.graph
        raise ModelError(f"{culprit}: {error}", error.setting) from None

    if assumed:
        log.warning("%s: assuming %s; a model card can say otherwise", files.graph.name, "; ".join(assumed))
    return ModelCard(
        name=name,
        files=files,
        size=size,
        preprocessing=preprocessing,
        labels=labels,
        outputs=graph.outputs,
        head=head,
        head_options=head_options,
        nms_iou=nms_iou or (graph.yolo.nms_iou if graph.yolo else ModelCard.nms_iou),
    )


def _anchors(
    graph: SizedGraph, blobs: Sequence[Blob], files: ModelFiles, assumed: list[str]
) -> tuple[tuple[float, ...], ...]:
    stated = {scale.tensor: scale for scale in graph.yolo.scales} if graph.yolo else {}
    if all(blob.name in stated for blob in blobs):
        anchors = []
        for blob in blobs:
            scale, stride = stated[blob.name], graph.size[0] / blob.shape[2]
            anchors.append(tuple(side * stride / (scale.stride or stride) for pair in scale.anchors for side in pair))
        warn_of_untrained_anchors(graph, files.weights)
        return tuple(anchors)
    if len(blobs) not in _USUAL_ANCHORS:
        found = ", ".join(f"{blob.name} {blob.shape}" for blob in blobs[:8])
        raise ModelError(
            f"{files.graph} has {len(blobs)} output(s), {found}, where YOLOv3 has 3 grids of "
            '(anchors x (5 + classes), height, width) and YOLOv3-tiny 2; if it is one, give it a card with "anchors"'
        )
    family, usual = _USUAL_ANCHORS[len(blobs)]
    assumed.append(f"a YOLOv3 head with the anchors of {family}")
    return usual


def _names_beside(files: ModelFiles) -> Path:
    return files.graph.with_suffix(".names")


def _labels(files: ModelFiles, classes: int, assumed: list[str]) -> tuple[str, ...]:
    beside = _names_beside(files)
    if os.path.exists(beside):
        assumed.append(f"the labels in {beside.name}")
        return read_labels(beside)
    if classes == len(COCO_LABELS):
        assumed.append("COCO's 80 labels")
        return COCO_LABELS
    classes = max(classes, 1)
    assumed.append(f"the labels class0 to class{classes - 1}, as there is no {beside.name}")
    return tuple(f"class{index}" for index in range(classes))
