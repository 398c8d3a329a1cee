"""Loads a graph from either file format."""

import re
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.graph.darknet.reader import read_darknet
from sightd.graph.model import Graph
from sightd.graph.ncnn.reader import read_ncnn
from sightd.graph.sniff import read_graph_text

WEIGHTS_SUFFIXES = {".param": ".bin", ".cfg": ".weights"}


def load_graph(graph_path: Path, weights_path: Path | None) -> Graph:
    """With no `weights_path`, the graph has shapes but no values."""
    text = read_graph_text(graph_path)
    if not text.strip():
        raise ModelError(f"{graph_path} is empty; copy or download it again")
    is_darknet = graph_path.suffix.lower() == ".cfg" or re.search(r"^[ \t]*\[(net|network)\]", text, re.MULTILINE)
    read = read_darknet if is_darknet and not text.lstrip().startswith("7767517") else read_ncnn
    graph = read(text, graph_path, weights_path)
    if not graph.nodes:
        raise ModelError(f"{graph_path} has no layer that computes anything; is it cut short?")
    if sum(len(node.inputs) for node in graph.nodes) > limits.MAX_CONNECTIONS:
        raise ModelError(f"{graph_path} has more than the limit of {limits.MAX_CONNECTIONS:,} inputs to its layers")
    return graph


def weights_beside(graph_path: Path) -> Path:
    """Where the weights of a .param or .cfg usually are."""
    return graph_path.parent / (graph_path.stem + WEIGHTS_SUFFIXES.get(graph_path.suffix.lower(), ".bin"))
