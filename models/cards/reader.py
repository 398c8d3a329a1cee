"""Reads a model card from YAML. docs/models.md describes each key."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Gt, Le, MaxLen, MinLen

from sightd.config.document import Document
from sightd.config.tree import Entry
from sightd.core.options import Dimensions
from sightd.graph.files import load_graph, weights_beside
from sightd.graph.sniff import check_is_weights
from sightd.imaging.letterbox import Resize
from sightd.imaging.preprocessing import Colour, Preprocessing
from sightd.models.autodetect.complete import CardFields, complete_card, find_head
from sightd.models.autodetect.defaults import HEAD_DEFAULTS
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.labels import COCO_LABELS, read_labels
from sightd.plugins.registry import HEADS

_PerChannel = Annotated[tuple[Annotated[float, Ge(-1e6), Le(1e6)], ...], MinLen(1), MaxLen(3)]


@dataclass(frozen=True)
class _Keys:
    graph: Path
    weights: Path | None = None
    size: Dimensions | None = None
    colour: Colour | None = None
    mean: _PerChannel | None = None
    scale: _PerChannel | None = None
    resize: Resize | None = None
    pad: Annotated[float, Ge(0), Le(255)] | None = None
    labels: str | Annotated[tuple[str, ...], MinLen(1)] | None = None
    outputs: Annotated[tuple[str, ...], MinLen(1)] | None = None
    head: str | None = None
    nms_iou: Annotated[float, Gt(0), Le(1)] | None = None


def read_card(path: Path) -> ModelCard:
    document = Document(path)
    root, entries = document.root, document.mapping(document.root)
    keys = document.read(root, _Keys)
    head = entries["head"].value if "head" in entries else None
    head_options: dict[str, object] = {}
    if isinstance(head, str):
        with document.blame(entries["head"]):
            head_options = _head_options(document, entries, head)
    else:
        # The head is not known until the graph is read, but a mistyped key can be reported already.
        document.check_keys(root, _Keys, *(HEADS.load(name).Options for name in HEAD_DEFAULTS), also=("version",))
    document.raise_problems()
    assert keys is not None

    with document.blame(entries.get("labels", root)):
        labels = _labels(keys.labels, document.folder)
    with document.blame(entries["graph"], entries):
        graph = load_graph(keys.graph, None)
        graph = graph.with_outputs(keys.outputs) if keys.outputs else graph
    if keys.weights:
        with document.blame(entries["weights"]):
            check_is_weights(keys.weights)
    document.raise_problems()

    channels = 1 if keys.colour == "grey" or (not keys.colour and graph.channels == 1) else 3
    for key, values in (("mean", keys.mean), ("scale", keys.scale)):
        if values and len(values) not in (1, channels):
            document.report(entries[key], f"expected one value, or one for each of {channels} channel(s)")
    files = ModelFiles(keys.graph, keys.weights or weights_beside(keys.graph))
    if not keys.head:
        with document.blame(entries["graph"], entries):
            head = find_head(files, graph, keys.size, has_anchors="anchors" in entries)
            head_options = _head_options(document, entries, head)
    document.raise_problems()

    preprocessing = {field.name: getattr(keys, field.name) for field in fields(Preprocessing)}
    stated = CardFields(
        size=keys.size,
        preprocessing={key: value for key, value in preprocessing.items() if value is not None},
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
    document.check_keys(document.root, _Keys, options_type, also=("version",))
    options = document.read(document.root, options_type)
    return (
        {field.name: getattr(options, field.name) for field in fields(options) if field.name in entries}
        if options
        else {}
    )


def _labels(written: str | tuple[str, ...] | None, folder: Path) -> tuple[str, ...] | None:
    if not isinstance(written, str):
        return written
    return COCO_LABELS if written == "coco" else read_labels(folder / written)
