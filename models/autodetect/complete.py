"""Fills in what a card leaves out, from the graph where it can, and logs what it had to assume."""

import contextlib
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.graph.model import Graph
from sightd.graph.shapes import with_size
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.autodetect.defaults import DEFAULT_SIZE, HEAD_DEFAULTS, HeadDefaults
from sightd.models.autodetect.features import GraphFeatures, features_of
from sightd.models.autodetect.head import recognise_head
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.labels import read_labels
from sightd.models.catalogue.entries import warn_of_untrained_anchors
from sightd.plugins.heads.checks import listed
from sightd.plugins.protocols import LabelCountError
from sightd.plugins.registry import HEADS

log = logging.getLogger(__name__)

_BACKGROUND_NAMES = ("background", "???")


@dataclass(frozen=True, kw_only=True)
class CardFields:
    """The settings that a card states. The mappings hold only the keys that it has."""

    size: Size | None = None
    preprocessing: Mapping[str, Any] | None = None
    """None for a graph without a card."""
    labels: tuple[str, ...] | None = None
    head: str | None = None
    head_options: Mapping[str, object] = field(default_factory=dict)
    nms_iou: float | None = None


def find_head(files: ModelFiles, graph: Graph, size: Size | None, *, has_anchors: bool) -> str:
    return _recognise(files, _features(graph, size), has_anchors)


def complete_card(files: ModelFiles, graph: Graph, name: str, stated: CardFields) -> ModelCard:
    assumed: list[str] = []
    features = _features(graph, stated.size)
    head = stated.head or _recognise(files, features, "anchors" in stated.head_options)
    # Nothing is known of a plugin's head, so it gets darknet's preprocessing.
    darknet = HeadDefaults(head, Preprocessing(resize="letterbox" if graph.letterbox else "stretch"))
    defaults = HEAD_DEFAULTS[head](features) if head in HEAD_DEFAULTS else darknet
    if not (stated.size or graph.declared_size):
        with contextlib.suppress(ModelError):
            features = features if defaults.size == DEFAULT_SIZE else _features(graph, defaults.size)
        assumed.append("an input of {}x{}".format(*features.graph.size))
    preprocessing = _preprocessing(graph, stated.preprocessing, defaults, darknet.preprocessing, assumed)

    values = {**defaults.options, **stated.head_options}
    if defaults.anchors and not values.get("anchors") and all(len(blob.shape) > 2 for blob in features.blobs):
        model_name, values["anchors"] = _default_anchors(files, features, defaults)
        assumed.append(f"a {defaults.title} head with the anchors of {model_name}")
    elif not stated.head and head not in ("yolov3", "ssd"):
        assumed.append(f"a {defaults.title} head")
    if "anchors" in defaults.options and "anchors" not in stated.head_options:
        warn_of_untrained_anchors(graph, files.weights)

    head_type = HEADS.load(head)
    options, labels, culprit = head_type.Options(**values), stated.labels, files.graph
    if labels is None and head not in HEAD_DEFAULTS:
        raise ModelError(f'the head "{head}" needs "labels"')
    if labels is None and (beside := _labels_beside(files, head)):
        labels, culprit = read_labels(beside), beside
        assumed.append(f"the labels in {beside.name}")
    if labels and head == "ssd" and labels[0].strip("_").lower() in _BACKGROUND_NAMES:
        labels = labels[1:]
    classes = 1 if labels is None else len(labels)
    try:
        head_type(options, features.blobs, features.graph.size, classes)
    except ModelError as error:
        if labels is not None or not isinstance(error, LabelCountError):
            guessed = not stated.head and error.setting != "labels"
            advice = f'; if it is no {defaults.title}, it needs a card that states its "head"' if guessed else ""
            place = culprit if error.setting == "labels" else files.graph
            raise ModelError(f"{place}: {error}{advice}", error.setting) from None
        classes = error.classes
    labels = labels or _default_labels(files, classes, defaults, assumed)

    if assumed:
        log.warning("%s: assuming %s; a model card can say otherwise", files.graph.name, "; ".join(assumed))
    decoding = graph.yolo or graph.ssd
    return ModelCard(
        name=name,
        files=files,
        size=features.graph.size,
        preprocessing=preprocessing,
        labels=labels,
        outputs=graph.outputs,
        head=head,
        head_options=options,
        nms_iou=stated.nms_iou or (decoding.nms_iou if decoding else ModelCard.nms_iou),
        fixed_size=features.decodes_boxes,
        assumed=tuple(assumed),
    )


def _features(graph: Graph, size: Size | None) -> GraphFeatures:
    try:
        return features_of(with_size(graph, size or graph.declared_size or DEFAULT_SIZE))
    except ModelError as error:
        if size or graph.declared_size or error.setting != "size":
            raise
        raise ModelError(f'{error}; the graph states no size, so it needs a card that states "size"', "size") from None


def _recognise(files: ModelFiles, features: GraphFeatures, has_anchors: bool) -> str:
    try:
        return recognise_head(features, has_anchors=has_anchors)
    except ModelError as error:
        raise ModelError(f"{files.graph}: {error}", error.setting) from None


def _preprocessing(
    graph: Graph, stated: Mapping[str, Any] | None, defaults: HeadDefaults, plain: Preprocessing, assumed: list[str]
) -> Preprocessing:
    """Completes the preprocessing. A card may omit keys without a warning if the head's default is `plain`."""
    result = defaults.preprocessing
    colour = (stated or {}).get("colour", "grey" if graph.channels == 1 else result.colour)
    if colour == "grey":
        result = replace(plain, colour=colour, resize=result.resize, pad=result.pad)
    elif colour != result.colour:
        result = replace(result, mean=result.mean[::-1], scale=result.scale[::-1])
    result = replace(result, **(stated or {}))
    omitted = [key for key in ("colour", "mean", "scale", "resize") if key not in (stated or {})]
    if stated is None or (defaults.preprocessing != plain and omitted):
        less = f" less {_numbers(result.mean)}," if any(result.mean) else ""
        scale = "1/255" if result.scale == Preprocessing.scale else _numbers(result.scale)
        assumed.append(f"{result.colour.upper()}{less} scaled by {scale}, resized by {result.resize}")
    return result


def _numbers(values: tuple[float, ...]) -> str:
    return f"{values[0]:g}" if len(values) == 1 else f"[{', '.join(f'{value:g}' for value in values)}]"


def _default_anchors(files: ModelFiles, features: GraphFeatures, defaults: HeadDefaults) -> tuple[str, object]:
    choices, count = defaults.anchors or {}, len(features.blobs)
    if count not in choices:
        expected = " and ".join(f"{model_name} has {outputs}" for outputs, (model_name, _) in choices.items())
        raise ModelError(
            f"{files.graph} has {count} output(s), {listed(features.blobs)}, where {expected} grids of "
            '(anchors x (5 + classes), height, width); it needs a card that states "anchors", '
            f'or "head" (one of {", ".join(HEADS.names())})'
        )
    return choices[count]


def _labels_beside(files: ModelFiles, head: str) -> Path | None:
    # ncnn's and Caffe's examples keep ImageNet's names under the second name.
    names = [files.graph.with_suffix(".names"), *([files.graph.with_name("synset_words.txt")] * (head == "classifier"))]
    return next(filter(os.path.exists, names), None)


def _default_labels(files: ModelFiles, classes: int, defaults: HeadDefaults, assumed: list[str]) -> tuple[str, ...]:
    data_set, labels = defaults.labels
    if classes == len(labels):
        assumed.append(f"{data_set}'s {classes} labels")
        return labels
    names = f"labels class0 to class{classes - 1}" if classes > 1 else "label class0"
    assumed.append(f"the {names}, as there is no {files.graph.with_suffix('.names').name}")
    return tuple(f"class{index}" for index in range(classes))
