"""A model card in YAML. docs/models.md describes each key."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Gt, Le, MaxLen, MinLen

from sightd.config.document import Document
from sightd.core.options import Dimensions
from sightd.graph.files import load_graph, weights_beside
from sightd.graph.sniff import check_is_weights
from sightd.imaging.placement import Resize
from sightd.imaging.preprocessing import Colour, Preprocessing
from sightd.models.assumptions import complete_card, usual_preprocessing
from sightd.models.card import ModelCard, ModelFiles
from sightd.models.labels import COCO_LABELS, read_labels
from sightd.plugins.registry import HEADS

_PerChannel = Annotated[tuple[Annotated[float, Ge(-1e6), Le(1e6)], ...], MinLen(1), MaxLen(3)]


@dataclass(frozen=True)
class _Keys:
    graph: Path
    weights: Path | None = None
    size: Dimensions | None = None
    colour: Colour | None = None
    mean: _PerChannel = Preprocessing.mean
    scale: _PerChannel = Preprocessing.scale
    resize: Resize | None = None
    pad: Annotated[float, Ge(0), Le(255)] = Preprocessing.pad
    labels: str | Annotated[tuple[str, ...], MinLen(1)] | None = None
    outputs: Annotated[tuple[str, ...], MinLen(1)] | None = None
    head: str = ModelCard.head
    nms_iou: Annotated[float, Gt(0), Le(1)] | None = None


def read_card(path: Path) -> ModelCard:
    document = Document(path)
    root, entries = document.root, document.mapping(document.root)
    keys = document.read(root, _Keys)
    head_options = None
    head = entries["head"].value if "head" in entries else None
    with document.blame(entries.get("head", root)):
        options_type = HEADS.load(head if isinstance(head, str) else _Keys.head).Options
        document.check_keys(root, _Keys, options_type, also=("version",))
        head_options = document.read(root, options_type)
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

    usual = usual_preprocessing(graph)
    preprocessing = Preprocessing(
        keys.colour or usual.colour, keys.mean, keys.scale, keys.resize or usual.resize, keys.pad
    )
    for key, values in (("mean", keys.mean), ("scale", keys.scale)):
        if len(values) not in (1, preprocessing.channels):
            document.report(entries[key], f"expected one value, or one for each of {preprocessing.channels} channel(s)")
    document.raise_problems()

    with document.blame(entries["graph"], entries):
        card = complete_card(
            ModelFiles(keys.graph, keys.weights or weights_beside(keys.graph)),
            graph,
            name=path.stem,
            preprocessing=preprocessing,
            size=keys.size,
            labels=labels,
            head=keys.head,
            head_options=head_options,
            nms_iou=keys.nms_iou,
        )
    document.raise_problems()
    return card


def _labels(written: str | tuple[str, ...] | None, folder: Path) -> tuple[str, ...] | None:
    if not isinstance(written, str):
        return written
    return COCO_LABELS if written == "coco" else read_labels(folder / written)
