"""Reads a model card from YAML."""

from dataclasses import fields
from pathlib import Path

from sightd.config.document import Document
from sightd.config.tree import Entry
from sightd.graph.cutting import cut_at
from sightd.graph.files import load_graph, weights_beside
from sightd.graph.sniff import check_is_weights
from sightd.models.autodetect.complete import CardFields, complete_card, find_head
from sightd.models.autodetect.defaults import HEAD_DEFAULTS
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.keys import CardKeys, read_card_labels, stated_preprocessing
from sightd.models.cards.runtime_card import read_runtime_card
from sightd.plugins.registry import HEADS


def read_card(path: Path) -> ModelCard:
    document = Document(path)
    root, entries = document.root, document.mapping(document.root)
    if "runtime" in entries:
        return read_runtime_card(document, path)
    keys = document.read(root, CardKeys)
    head = entries["head"].value if "head" in entries else None
    head_options: dict[str, object] = {}
    if isinstance(head, str):
        with document.blame(entries["head"]):
            head_options = _head_options(document, entries, head)
    else:
        # The head is not known until the graph is read, but a mistyped key can be reported already.
        document.check_keys(root, CardKeys, *(HEADS.load(name).Options for name in HEAD_DEFAULTS), also=("version",))
    document.raise_problems()
    assert keys is not None

    labels = read_card_labels(document, keys)
    with document.blame(entries["graph"], entries):
        graph = load_graph(keys.graph, None)
        graph = cut_at(graph, keys.outputs, keys.size) if keys.outputs else graph
    if keys.weights:
        with document.blame(entries["weights"]):
            check_is_weights(keys.weights)
    document.raise_problems()

    files = ModelFiles(keys.graph, keys.weights or weights_beside(keys.graph))
    if not keys.head:
        with document.blame(entries["graph"], entries):
            head = find_head(files, graph, keys.size, has_anchors="anchors" in entries)
            head_options = _head_options(document, entries, head)
    preprocessing = stated_preprocessing(document, keys, head, is_grey=graph.channels == 1)
    document.raise_problems()

    stated = CardFields(
        size=keys.size,
        preprocessing=preprocessing,
        labels=labels,
        head=keys.head,
        head_options=head_options,
        nms_iou=keys.nms_iou,
    )
    with document.blame(entries["graph"], entries):
        card = complete_card(files, graph, path.stem, stated)
    document.raise_problems()
    return card


def _head_options(document: Document, entries: dict[str, Entry], head: str) -> dict[str, object]:
    """Returns only the options that the card states."""
    options_type = HEADS.load(head).Options
    document.check_keys(document.root, CardKeys, options_type, also=("version",))
    options = document.read(document.root, options_type)
    return (
        {field.name: getattr(options, field.name) for field in fields(options) if field.name in entries}
        if options
        else {}
    )
