"""Loads a graph from any file format. A format's code is imported when it is needed, to spare the daemon's memory."""

import re
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.graph.model import Graph
from sightd.graph.ncnn.param import MAGIC
from sightd.graph.sniff import is_onnx, read_graph_text

WEIGHTS_SUFFIXES = {".param": ".bin", ".cfg": ".weights", ".onnx": ".onnx"}
"""An ONNX file is both the graph and the weights."""


def load_graph(graph_path: Path, weights_path: Path | None) -> Graph:
    """With no `weights_path`, the graph has shapes but no values, unless its own file holds them."""
    graph = (_read_onnx if is_onnx(graph_path) else _read_text_graph)(graph_path, weights_path)
    if not graph.nodes:
        raise ModelError(f"{graph_path} has no layer that computes anything; is it cut short?")
    if sum(len(node.inputs) for node in graph.nodes) > limits.MAX_CONNECTIONS:
        raise ModelError(f"{graph_path} has more than the limit of {limits.MAX_CONNECTIONS:,} inputs to its layers")
    return graph


def _read_onnx(path: Path, weights_path: Path | None) -> Graph:
    from sightd.graph.onnx.reader import read_onnx

    if weights_path not in (None, path):
        raise ModelError(f"{path} is an ONNX model, which holds or names its own weights; give no others", "weights")
    return read_onnx(path)


def _read_text_graph(path: Path, weights_path: Path | None) -> Graph:
    text = read_graph_text(path)
    if not text.strip():
        raise ModelError(f"{path} is empty; copy or download it again")
    if _is_darknet(text, path):
        from sightd.graph.darknet.reader import read_darknet

        return read_darknet(text, path, weights_path)
    from sightd.graph.ncnn.reader import read_ncnn

    return read_ncnn(text, path, weights_path)


def _is_darknet(text: str, path: Path) -> bool:
    has_sections = path.suffix.lower() == ".cfg" or re.search(r"^[ \t]*\[(net|network)\]", text, re.MULTILINE)
    return bool(has_sections) and not text.lstrip().startswith(MAGIC)


def as_param(graph: Graph, graph_path: Path) -> str:
    """Returns the .param text that goes with `write_bin`, for a graph that was loaded from this file."""
    from sightd.graph.ncnn.writer import param_text, rewritten_param

    if is_onnx(graph_path):
        raise ModelError(f"{graph_path} is an ONNX model, which sightd runs as it is and does not convert")
    text = read_graph_text(graph_path)
    return param_text(graph) if _is_darknet(text, graph_path) else rewritten_param(text, graph_path)


def weights_beside(graph_path: Path) -> Path:
    """Returns the usual path of the weights of a .param or .cfg, or an ONNX file's own."""
    if graph_path.suffix.lower() == ".onnx":
        return graph_path
    return graph_path.parent / (graph_path.stem + WEIGHTS_SUFFIXES.get(graph_path.suffix.lower(), ".bin"))
