"""Writes a model as an ncnn pair."""

import logging
import os
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.files import read_text, remove_abandoned_writes, write_atomically
from sightd.graph.files import as_param, load_graph
from sightd.graph.ncnn.writer import write_bin
from sightd.graph.shapes import with_size
from sightd.graph.transplant import transplant_weights
from sightd.models.cards.card import ModelFiles
from sightd.models.catalogue.entries import with_trained_anchors

log = logging.getLogger(__name__)


def convert(source: ModelFiles, folder: Path, *, like: Path | None = None, fp16: bool = False) -> ModelFiles:
    """With `like`, the result is that .param and a .bin in its layer order."""
    graph = load_graph(*source)
    if graph.declared_size:
        with_size(graph, graph.declared_size)
    if graph.letterbox:
        log.warning('ncnn files cannot say letter_box=1; give the result a card with "resize: letterbox"')
    if like:
        if like.suffix.lower() == ".cfg":
            raise ModelError(f"{like} is a darknet graph, but --like takes an ncnn .param")
        graph = transplant_weights(graph, load_graph(like, None))
    else:
        graph = with_trained_anchors(graph, source.weights)
    text = read_text(like, limits.MAX_GRAPH_TEXT_BYTES, ModelError) if like else as_param(graph, source.graph)

    stem = (like or source.graph).stem
    result = ModelFiles(folder / f"{stem}.param", folder / f"{stem}.bin")
    if any(_same_file(path, read) for path in result for read in source):
        raise ModelError(f"converting into {folder} would overwrite the model itself; choose another folder")
    remove_abandoned_writes(folder)
    if like and _same_file(result.graph, like):
        with write_atomically(result.weights) as weights:
            write_bin(graph, weights, fp16=fp16)
        return result
    # The writes are nested, so that a failure in either file leaves an older pair as it was.
    with write_atomically(result.graph) as param:
        param.write(text.encode())
        param.flush()
        with write_atomically(result.weights) as weights:
            write_bin(graph, weights, fp16=fp16)
    return result


def _same_file(one: Path, other: Path) -> bool:
    return os.path.exists(one) and one.samefile(other)
