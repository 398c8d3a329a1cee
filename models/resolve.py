"""From what a user calls a model to its card and its graph."""

import os
from pathlib import Path

from sightd.core.errors import ModelError, excerpt, suggest
from sightd.core.files import StrPath, as_path
from sightd.graph.files import WEIGHTS_SUFFIXES, load_graph, weights_beside
from sightd.graph.model import Graph
from sightd.models import store
from sightd.models.assumptions import complete_card
from sightd.models.card import ModelCard, ModelFiles
from sightd.models.catalogue import CATALOGUE

STARTER = "starter"
STARTER_CARD = Path(__file__).with_name("starter") / "starter.yaml"


def bare_files(model: StrPath, folder: Path = Path()) -> ModelFiles | None:
    """The files of a model that is named by its .param or .cfg."""
    path = folder / os.path.expanduser(model)
    return ModelFiles(path, weights_beside(path)) if path.suffix.lower() in WEIGHTS_SUFFIXES else None


def resolve_card(model: StrPath, folder: Path = Path()) -> ModelCard:
    """The starter, a catalogue name, a card, or a .param or .cfg, relative to `folder`. Nothing is downloaded."""
    as_path(model, "the model")
    written = os.fspath(model)
    if written in CATALOGUE:
        return CATALOGUE[written].card
    if files := bare_files(written, folder):
        return complete_card(files, load_graph(files.graph, None), name=files.graph.stem)
    path = STARTER_CARD if written == STARTER else folder / os.path.expanduser(written)
    if path.suffix.lower() in (".yaml", ".yml"):
        # Imported here, since only a card needs pydantic.
        from sightd.models.card_file import read_card

        return read_card(path)
    if path.suffix.lower() in WEIGHTS_SUFFIXES.values():
        raise ModelError(f"{path} names weights; name the .param or .cfg that stands beside them")
    if "/" in written or os.path.exists(path):
        raise ModelError(f"{path} is not a model card (.yaml), an ncnn .param or a darknet .cfg")
    raise ModelError(f"there is no model {excerpt(written)}; {suggest(written, [STARTER, *CATALOGUE])}")


def open_graph(card: ModelCard) -> Graph:
    """With its weights, which for a catalogue model may mean a download."""
    graph = load_graph(*(card.files or store.obtain(CATALOGUE[card.name])))
    return graph.with_outputs(card.outputs) if card.outputs else graph
