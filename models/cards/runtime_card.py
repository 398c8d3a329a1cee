"""Reads a card whose model a runtime plugin loads. The file stays closed, so the card states its size and head."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from sightd.config.document import Document
from sightd.core.errors import ModelError
from sightd.core.files import open_file
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.autodetect.defaults import USUAL_INPUTS, can_be_tried
from sightd.models.autodetect.guesses import INPUT_KEYS
from sightd.models.cards.card import ModelCard, ModelFiles, RuntimeChoice
from sightd.models.cards.keys import CardKeys, read_card_labels, stated_preprocessing
from sightd.models.cards.label_files import by_coco_id
from sightd.models.cards.labels import COCO_LABELS
from sightd.plugins.registry import HEADS, RUNTIMES


def read_runtime_card(document: Document, path: Path) -> ModelCard:
    root, entries = document.root, document.mapping(document.root)
    keys = document.read(root, CardKeys)
    for key in ("runtime", "size", "head"):
        if keys and not getattr(keys, key):
            document.report(entries.get(key, root), f'"{key}" is missing; a runtime\'s card states "size" and "head"')
    for key in entries.keys() & {"weights", "outputs"}:
        document.report(entries[key], "is not for a runtime, which loads one file and declares its outputs")
    document.raise_problems()
    assert keys is not None
    assert keys.runtime and keys.size and keys.head  # noqa: PT018

    with document.blame(root, entries):
        runtime_type, head_type = RUNTIMES.load(keys.runtime).Options, HEADS.load(keys.head).Options
        document.check_keys(root, CardKeys, runtime_type, head_type, also=("version",))
        options: list[Any] = [document.read(root, schema) for schema in (runtime_type, head_type)]
    with document.blame(entries["graph"]):
        open_file(keys.graph, ModelError).close()
    labels = read_card_labels(document, keys) or COCO_LABELS
    labels = by_coco_id(labels) if keys.head == "detr" else labels
    stated = stated_preprocessing(document, keys, keys.head, is_grey=False)
    document.raise_problems()

    usual = USUAL_INPUTS.get(keys.head, Preprocessing())
    # Whether the outputs need anchors is not known yet. Where no trial can find them, the head asks for them itself.
    open_keys = {"logits", "decoded", *(["anchors"] if can_be_tried(keys.head, labels) else [])}
    head_keys = open_keys & {field.name for field in fields(head_type)}
    return ModelCard(
        name=path.stem,
        files=ModelFiles(keys.graph, keys.graph),
        runtime=RuntimeChoice(keys.runtime, options[0]),
        size=keys.size,
        preprocessing=replace(usual.in_colour(keys.colour or usual.colour), **stated),
        labels=labels,
        head=keys.head,
        head_options=options[1],
        nms_iou=keys.nms_iou or ModelCard.nms_iou,
        fixed_size=True,
        guessed=frozenset({*INPUT_KEYS, *head_keys} - entries.keys()),
        needs_proof=True,
    )
