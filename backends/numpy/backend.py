"""Runs a graph one node at a time."""

import math
from collections.abc import Iterator

import numpy as np

from sightd.backends.numpy.operators import function_for
from sightd.backends.protocols import CompileOptions
from sightd.core import limits
from sightd.core.errors import BackendError
from sightd.core.records import Floats
from sightd.graph.int8 import with_integer_sums
from sightd.graph.model import SizedGraph


class NumpyBackend:
    def refusals(self, graph: SizedGraph, options: CompileOptions) -> Iterator[str]:
        if options.precision == "fp16":
            yield "it has no fp16 arithmetic; use precision auto or fp32"
        live = 0
        for node, dead in zip(graph.nodes, _dead_tensors(graph), strict=True):
            live += 4 * math.prod(graph.shapes[node.output])
            if live > limits.MAX_LIVE_BYTES:
                yield f"the tensors up to {node.name} pass the limit of {limits.MAX_LIVE_BYTES:,} bytes"
                return
            live -= sum(4 * math.prod(graph.shapes[name]) for name in dead)

    def compile(self, graph: SizedGraph, options: CompileOptions) -> "NumpyProgram":
        return NumpyProgram(graph)


class NumpyProgram:
    backend = "numpy"

    def __init__(self, graph: SizedGraph) -> None:
        self._graph = graph = with_integer_sums(graph)
        self._functions = [function_for(node.op, graph.shapes[node.output]) for node in graph.nodes]
        self._dead = _dead_tensors(graph)

    def run(self, image: Floats) -> dict[str, Floats]:
        tensors = {self._graph.input: image}
        try:
            with np.errstate(all="ignore"):
                for node, function, dead in zip(self._graph.nodes, self._functions, self._dead, strict=True):
                    tensors[node.output] = function(*(tensors[name] for name in node.inputs))
                    for name in dead:
                        del tensors[name]
            return {name: np.array(tensors[name], np.float32, order="C") for name in self._graph.outputs}
        except MemoryError:
            raise BackendError("there is not enough memory for this model; use a smaller model or size") from None


def _dead_tensors(graph: SizedGraph) -> list[set[str]]:
    """Returns, for each node, the tensors that nothing needs after it."""
    last_reader = {name: node for node in graph.nodes for name in node.inputs}
    return [
        {name for name in node.inputs if last_reader[name] is node and name not in graph.outputs}
        for node in graph.nodes
    ]
