"""The keys that every card may have. docs/models.md describes each."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, MaxLen, MinLen

from sightd.config.document import Document
from sightd.core.options import Dimensions
from sightd.imaging.letterbox import Resize
from sightd.imaging.preprocessing import Colour, Preprocessing
from sightd.models.cards.label_files import read_labels
from sightd.models.cards.labels import COCO_LABELS

_PerChannel = Annotated[tuple[Annotated[float, Ge(-1e6), Le(1e6)], ...], MinLen(1), MaxLen(3)]


@dataclass(frozen=True)
class CardKeys:
    graph: Path
    weights: Path | None = None
    runtime: str | None = None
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


def read_card_labels(document: Document, keys: CardKeys) -> tuple[str, ...] | None:
    if not isinstance(keys.labels, str):
        return keys.labels
    with document.blame(document.root.as_dict()["labels"]):
        return COCO_LABELS if keys.labels == "coco" else read_labels(document.folder / keys.labels)
    return None


def stated_preprocessing(document: Document, keys: CardKeys, head: object, *, is_grey: bool) -> dict[str, Any]:
    """Returns the keys that the card states, and reports those that cannot be. `is_grey` describes the graph."""
    entries, channels = document.root.as_dict(), 1 if keys.colour == "grey" or (not keys.colour and is_grey) else 3
    for key, values in (("mean", keys.mean), ("scale", keys.scale)):
        if values and len(values) not in (1, channels):
            document.report(entries[key], f"expected one value, or one for each of {channels} channel(s)")
    if keys.resize == "crop" and head and head != "classifier":
        document.report(entries["resize"], '"crop" is for classifiers; a detector must see the whole picture')
    return {field.name: value for field in fields(Preprocessing) if (value := getattr(keys, field.name)) is not None}
