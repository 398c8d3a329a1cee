"""Opens and describes a model, which need not be a detector and need not have weights."""

import contextlib
import logging
import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sightd.backends.options import compile_options
from sightd.backends.registry import prepared, refusals_by_backend
from sightd.core.errors import ModelError, SightdError
from sightd.core.records import Size
from sightd.graph.cutting import cut_at
from sightd.graph.files import load_graph, weights_beside
from sightd.graph.fixed_size import takes_one_size
from sightd.graph.model import SizedGraph
from sightd.graph.seed import with_seeded_weights
from sightd.graph.shapes import size_step, with_size
from sightd.models.autodetect.defaults import DEFAULT_SIZE
from sightd.models.cards.card import ModelCard, ModelFiles
from sightd.models.cards.resolve import bare_files, export_metadata, resolve_card
from sightd.models.cards.writer import card_text
from sightd.models.catalogue import cache
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.frame_detector import FrameDetector, check_size, make_head

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InspectedModel:
    graph: SizedGraph
    graph_path: Path
    weights_path: Path | None

    def runnable(self) -> SizedGraph:
        """Returns the graph, with seeded weights if it has none."""
        return self.graph if self.weights_path else with_size(with_seeded_weights(self.graph), self.graph.size)


def open_model(model: str, size: Size | None) -> InspectedModel:
    """Opens a model. Its weights are checked if they are on this machine, but never downloaded."""
    files, card = bare_files(model), None
    if not files or export_metadata(files.graph):
        card = resolve_card(model)
    elif files.graph == files.weights:
        # An ONNX file is opened as a detector opens it, without its decoding tail, if it is one.
        with contextlib.suppress(ModelError):
            card = resolve_card(model)
    return _open(model, card, size)


def _open(model: str, card: ModelCard | None, size: Size | None) -> InspectedModel:
    if card and card.runtime:
        raise ModelError(f'only the runtime "{card.runtime.name}" can read {card.name}; try it with "sightd detect"')
    files = card.files or cache.local_files(CATALOGUE[card.name]) if card else bare_files(model)
    if files:
        graph_path, weights_path = files.graph, files.weights if os.path.lexists(files.weights) else None
    elif len(CATALOGUE[model].files) == 1:
        raise ModelError(f'{model} is one file with its weights; fetch it first with "sightd models pull {model}"')
    else:
        graph_path, weights_path = cache.obtain_file(CATALOGUE[model], CATALOGUE[model].graph), None
    graph = load_graph(graph_path, weights_path)
    if card and card.outputs:
        graph = cut_at(graph, card.outputs, card.size)
    size = size or (card.size if card else graph.declared_size)
    if size is None:
        log.warning("%s states no input size; assuming %dx%d", graph_path.name, *DEFAULT_SIZE)
    return InspectedModel(with_size(graph, size or DEFAULT_SIZE), graph_path, weights_path)


def describe(model: str, size: Size | None) -> dict[str, Any]:
    """Describes a model. For a graph that no head decodes, the reason is given in place of a card."""
    card, text, problem = None, None, None
    try:
        card = resolve_card(model)
    except SightdError as error:
        if not bare_files(model):
            raise
        problem = str(error)
    inspected = _open(model, card, size)
    graph, simple = inspected.graph, prepared(inspected.runnable())
    if card:
        check_size(card, graph, size)
        make_head(card, graph)
        card = _settled(card) if card.guessed and inspected.weights_path else card
        weights = inspected.weights_path or weights_beside(inspected.graph_path)
        text = card_text(replace(card, size=graph.size), ModelFiles(inspected.graph_path, weights))
    return {
        "graph": str(inspected.graph_path),
        "weights": inspected.weights_path and str(inspected.weights_path),
        "size": graph.size,
        "size_step": size_step(graph),
        "parameters": graph.parameter_count(),
        "operations": graph.operation_count(),
        "layers": dict(Counter(type(node.op).__name__ for node in simple.nodes).most_common()),
        "outputs": {name: graph.shapes[name] for name in graph.outputs},
        "fixed_size": bool(card and card.fixed_size) or takes_one_size(graph, card.size if card else graph.size),
        "backends": refusals_by_backend(simple, compile_options()),
        "head": card and card.head,
        "card": text,
        "card_problem": problem,
    }


def _settled(card: ModelCard) -> ModelCard:
    """A draft is most needed where the trial proves nothing, so that is only a warning here."""
    return FrameDetector(replace(card, needs_proof=False), None, "auto", compile_options()).card
