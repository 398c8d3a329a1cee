"""Writes a card as YAML that states every setting, and that loads wherever it is saved."""

import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from sightd.core.errors import printable
from sightd.graph.files import weights_beside
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.labels import COCO_LABELS


def card_text(card: ModelCard, files: ModelFiles, folder: Path | None = None) -> str:
    """With `folder`, the card is for that folder, and moves with the files that are about to be written there."""
    graph = os.path.relpath(files.graph, folder) if folder else os.path.abspath(files.graph)
    keys: dict[str, Any] = {"version": 1, "graph": graph}
    if files.weights != weights_beside(files.graph):
        keys["weights"] = os.path.abspath(files.weights)
    keys |= {"size": "{}x{}".format(*card.size), **asdict(card.preprocessing), "outputs": card.outputs}
    if card.preprocessing.resize in ("stretch", "crop"):
        del keys["pad"]
    keys |= {"head": card.head, **vars(card.head_options), "nms_iou": card.nms_iou}
    keys["labels"] = "coco" if card.labels == COCO_LABELS else card.labels

    stated_keys = {key: _plain(value) for key, value in keys.items() if value not in (None, ())}
    comments = "".join(f"# Check this guess: {printable(guess)}.\n" for guess in card.assumed)
    if not (folder or os.path.exists(files.weights)):
        comments += f"# To run, it needs the weights {printable(os.path.abspath(files.weights))}.\n"
    return comments + yaml.safe_dump(stated_keys, sort_keys=False, default_flow_style=None, width=math.inf)


def _plain(value: object) -> object:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
