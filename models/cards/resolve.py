"""Resolves a model's name or path to its card and its graph.

Each kind of model imports its reader late, since the supervisor and the inference worker keep this module loaded.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

from sightd.core.errors import ModelError, excerpt, suggest
from sightd.core.files import StrPath, as_path, read_text
from sightd.core.limits import MAX_YAML_BYTES
from sightd.graph.files import WEIGHTS_SUFFIXES, load_graph, weights_beside
from sightd.graph.model import Graph
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.catalogue import cache
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.catalogue.exports import refuse_copyleft

STARTER = "starter"
STARTER_CARD = Path(__file__).parents[1] / "starter" / "starter.yaml"
FOLDER_CARD = "card.yaml"
"""A folder that holds this file is a model."""
_EXPORT_METADATA = "metadata.yaml"


def bare_files(model: StrPath, folder: Path = Path()) -> ModelFiles | None:
    """Returns the files of a model that is named by its .onnx, .param or .cfg, and None for any other."""
    path = folder / os.path.expanduser(model)
    is_graph = path.suffix.lower() in WEIGHTS_SUFFIXES and not os.path.isfile(path / FOLDER_CARD)
    return ModelFiles(path, weights_beside(path)) if is_graph else None


def export_metadata(path: Path) -> Path | None:
    """Returns the metadata file of an Ultralytics export that is named by its folder, its graph or its metadata."""
    if os.path.isdir(path):
        metadata = path / _EXPORT_METADATA
    elif path.suffix.lower() == ".param" or path.name == _EXPORT_METADATA:
        metadata = path.with_name(_EXPORT_METADATA)
        # A card with that name, or another tool's file, is not an export.
        if not os.path.isfile(metadata) or not re.search(r"\bimgsz\b", read_text(metadata, MAX_YAML_BYTES, ModelError)):
            return None
    else:
        return None
    return metadata if os.path.lexists(metadata) else None


def resolve_card(model: StrPath, folder: Path = Path()) -> ModelCard:
    """Takes the starter, a catalogue name, or a card, graph or export relative to `folder`. Nothing is downloaded."""
    as_path(model, "the model")
    written = os.fspath(model)
    if written in CATALOGUE:
        return CATALOGUE[written].card
    path = STARTER_CARD if written == STARTER else folder / os.path.expanduser(written)
    if written and os.path.isfile(path / FOLDER_CARD):
        from sightd.models.cards.reader import read_card

        return replace(read_card(path / FOLDER_CARD), name=os.path.basename(os.path.abspath(path)))
    files = bare_files(written, folder)
    if metadata := export_metadata(path):
        from sightd.models.cards.ultralytics import read_export

        return read_export(metadata, files.graph if files else None)
    if files:
        from sightd.models.autodetect.complete import complete_bare_card

        return complete_bare_card(files, load_graph(files.graph, None), files.graph.stem)
    if path.suffix.lower() in (".yaml", ".yml"):
        from sightd.models.cards.reader import read_card

        return read_card(path)
    if path.suffix.lower() in WEIGHTS_SUFFIXES.values():
        raise ModelError(f"{path} names weights; name the .param or .cfg that stands beside them")
    if written and os.path.isdir(path) and ("/" in written or any(path.glob("*.param"))):
        raise ModelError(
            f"{path} is a folder, but no Ultralytics export, as it has no {_EXPORT_METADATA}; name a card or a graph"
        )
    refuse_copyleft(written)
    if "/" in written or os.path.exists(path):
        raise ModelError(
            f"{path} is not a model card (.yaml), an .onnx, an ncnn .param, a darknet .cfg or an Ultralytics folder"
        )
    raise ModelError(f"there is no model {excerpt(written)}; {suggest(written, [STARTER, *CATALOGUE])}")


def obtain_files(card: ModelCard) -> ModelFiles:
    """Returns the model's files, and downloads those of a catalogue model if needed."""
    return card.files or cache.obtain(CATALOGUE[card.name])


def open_graph(card: ModelCard) -> Graph:
    """Loads the graph with its weights, and downloads those of a catalogue model if needed."""
    from sightd.graph.cutting import cut_at

    graph = load_graph(*obtain_files(card))
    return cut_at(graph, card.outputs, card.size) if card.outputs else graph
