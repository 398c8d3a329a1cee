"""Fills in what a card leaves out, from the graph where it can, and logs what it had to assume."""

import contextlib
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from sightd.core.errors import ModelError, excerpt
from sightd.core.records import Size
from sightd.graph.cutting import cut_at
from sightd.graph.model import Graph
from sightd.graph.shapes import with_size
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.autodetect.alternatives import DETECTOR_HEADS, OPTION_VALUES, fitting_decoders
from sightd.models.autodetect.defaults import (
    DEFAULT_SIZE,
    END_TO_END_IOU,
    HEAD_DEFAULTS,
    ULTRALYTICS_INPUT,
    HeadDefaults,
    describe_input,
)
from sightd.models.autodetect.features import GraphFeatures, features_of
from sightd.models.autodetect.guesses import guessed_keys, needs_proof
from sightd.models.autodetect.head import recognise_head
from sightd.models.autodetect.tails import find_tail
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.label_files import by_coco_id, fit_labels, is_placeholder, read_labels
from sightd.models.cards.labels import COCO_LABELS
from sightd.models.catalogue.entries import with_trained_anchors
from sightd.plugins.heads.checks import listed
from sightd.plugins.protocols import LabelCountError
from sightd.plugins.registry import HEADS

log = logging.getLogger(__name__)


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
    tail = find_tail(files, graph, size or DEFAULT_SIZE)
    return tail.head if tail else _recognise(files, _features(graph, size), has_anchors)


def complete_card(files: ModelFiles, graph: Graph, name: str, stated: CardFields) -> ModelCard:
    assumed: list[str] = []
    graph = with_trained_anchors(graph, files.weights)
    own_outputs, has_card = graph.outputs, stated.preprocessing is not None
    graph, stated = _with_what_the_file_says(files, graph, stated)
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
    has_grids = all(len(blob.shape) > 2 for blob in features.blobs)
    if anchors_guessed := bool(defaults.anchors and not values.get("anchors") and has_grids):
        model_name, values["anchors"] = _default_anchors(files, features, defaults)
        assumed.append(f"a {defaults.title} head with the anchors of {model_name}")
    elif not stated.head and head not in ("yolov3", "ssd"):
        assumed.append(f"a {defaults.title} head")

    head_type = HEADS.load(head)
    options, labels, culprit = head_type.Options(**values), stated.labels, files.graph
    if labels is None and head not in HEAD_DEFAULTS:
        raise ModelError(f'the head "{head}" needs "labels"')
    if labels is None and (beside := _labels_beside(files, head)):
        labels, culprit = read_labels(beside), beside
        assumed.append(f"the labels in {beside.name}")
    if labels and head == "ssd" and is_placeholder(labels[0]):
        labels = labels[1:]
    if labels and head == "detr":
        labels = by_coco_id(labels)
    # Where the outputs do not tell how many classes there are, the usual labels fit.
    classes = len(labels or defaults.labels[1]) or 1
    try:
        head_type(options, features.blobs, features.graph.size, classes)
    except ModelError as error:
        labels = fit_labels(labels, error.classes) if labels and isinstance(error, LabelCountError) else labels
        if not isinstance(error, LabelCountError) or (labels and len(labels) != error.classes):
            guessed = not stated.head and error.setting != "labels"
            advice = f'; if it is no {defaults.title}, it needs a card that states its "head"' if guessed else ""
            place = culprit if error.setting == "labels" else files.graph
            raise ModelError(f"{place}: {error}{advice}", error.setting) from None
        classes = error.classes
    labels = labels or _default_labels(files, classes, defaults, assumed)

    if assumed:
        log.warning("%s: assuming %s; a model card can say otherwise", files.graph.name, "; ".join(assumed))
    decoding = graph.yolo or graph.ssd or graph.nms
    stated_keys = {*(stated.preprocessing or ()), *(["head"] if stated.head else [])}
    keys = guessed_keys(features, head, stated_keys, anchors_guessed=anchors_guessed, has_card=has_card)
    # A darknet graph has its convention, and nothing is known of a plugin's head.
    keys = frozenset() if files.graph.suffix.lower() == ".cfg" or head not in HEAD_DEFAULTS else keys
    return ModelCard(
        name=name,
        files=files,
        size=features.graph.size,
        preprocessing=preprocessing,
        labels=labels,
        outputs=graph.outputs,
        head=head,
        head_options=options,
        nms_iou=stated.nms_iou or (decoding.nms_iou if decoding else defaults.nms_iou or ModelCard.nms_iou),
        fixed_size=(features.decodes_boxes or head in ("boxes", "detr")) and not graph.any_size,
        assumed=tuple(assumed),
        guessed=keys,
        # A tail that was cut off has proved the model's family.
        needs_proof=not has_card and graph.outputs == own_outputs and needs_proof(features, head, labels, keys),
    )


def complete_bare_card(files: ModelFiles, graph: Graph, name: str) -> ModelCard:
    """A graph of no known kind takes the first head that fits its outputs. It must prove itself on the photos."""
    try:
        return complete_card(files, graph, name, CardFields())
    except ModelError as error:
        if error.setting != "head" or not os.path.exists(files.weights):
            raise
        features, beside = _features(graph, None), _labels_beside(files, "")
        labels = read_labels(beside) if beside else COCO_LABELS
        for head in DETECTOR_HEADS:
            for decoder in fitting_decoders(head, {}, (), features.blobs, features.graph.size, labels):
                stated = CardFields(size=features.graph.size, head=head, head_options=vars(decoder.options))
                with contextlib.suppress(ModelError):
                    card = complete_card(files, graph, name, stated)
                    keys = card.guessed | {"head", *(OPTION_VALUES.keys() & stated.head_options.keys())}
                    return replace(card, guessed=keys, needs_proof=True, assumed=(*card.assumed, f"a {head} head"))
        raise


def _with_what_the_file_says(files: ModelFiles, graph: Graph, stated: CardFields) -> tuple[Graph, CardFields]:
    """Cuts a known tail off, and takes from the file's metadata what the card leaves out."""
    if graph.task not in (None, "detect", "classify") and not stated.head:
        raise ModelError(f"{files.graph}: sightd decodes detect and classify models, not {excerpt(graph.task or '')}")
    known: dict[str, Any] = {"mean": (0.0,), "scale": (1.0,)} if graph.takes_bytes else {}
    size = stated.size or DEFAULT_SIZE
    if not stated.head_options and (tail := find_tail(files, graph, size)) and stated.head in (None, tail.head):
        graph = cut_at(graph, tail.outputs, size)
        # All who export such a tail train on RGB, and a weak model cannot tell it from BGR on a few photos.
        known["colour"] = "rgb"
        nms_iou = stated.nms_iou or (END_TO_END_IOU if tail.end_to_end else None)
        stated = replace(stated, head=tail.head, head_options=tail.options, nms_iou=nms_iou)
    if graph.from_ultralytics and graph.task == "classify":
        known, stated = asdict(Preprocessing(resize="crop")) | known, replace(stated, head=stated.head or "classifier")
    elif graph.from_ultralytics and graph.task == "detect":
        # Of Ultralytics' detectors, RT-DETR alone is stretched.
        is_detr = _features(graph, stated.size).picks_queries
        known = asdict(Preprocessing() if is_detr else ULTRALYTICS_INPUT) | known
    if known:
        grey = {"colour": "grey"} if graph.channels == 1 else {}
        stated = replace(stated, preprocessing={**known, **grey, **(stated.preprocessing or {})})
    beside = _labels_beside(files, stated.head or "")
    return graph, replace(stated, labels=stated.labels or (None if beside else graph.labels))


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
    result = replace(result.in_colour(colour), **(stated or {}))
    omitted = [key for key in ("colour", "mean", "scale", "resize") if key not in (stated or {})]
    if stated is None or (defaults.preprocessing != plain and omitted):
        assumed.append(describe_input(result))
    return result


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
