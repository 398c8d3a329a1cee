"""Measures each channel of a graph's grids. The graph reduces them itself, so no more is held than in a plain run."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from sightd.backends.protocols import Program
from sightd.core.errors import ModelError
from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.model import SizedGraph
from sightd.models.quantization.editing import GraphCopy

Compile = Callable[[SizedGraph], Program]


def extremes(
    graph: SizedGraph, tensors: Collection[str], images: Iterable[Floats], compile_graph: Compile
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Returns each channel's lowest and highest value. Both count 0 too, since padding adds it."""
    folds: tuple[ops.Fold, ...] = ("min", "max")
    found = _measure(graph, {name: [(None, fold) for fold in folds] for name in tensors}, images, compile_graph)
    lows = {name: found[name][0].min(axis=0, initial=0) for name in tensors}
    return lows, {name: found[name][1].max(axis=0, initial=0) for name in tensors}


def means(
    graph: SizedGraph, levels: Mapping[str, ops.Quantized], images: Iterable[Floats], compile_graph: Compile
) -> dict[str, tuple[Floats, Floats]]:
    """Returns each channel's mean over all pictures, as it is and when rounded to its tensor's levels."""
    found = _measure(graph, {name: [(None, "add"), (op, "add")] for name, op in levels.items()}, images, compile_graph)
    pairs = {name: np.mean(sums, axis=1) / math.prod(graph.shapes[name][1:]) for name, sums in found.items()}
    return {name: (exact, rounded) for name, (exact, rounded) in pairs.items()}


def _measure(
    graph: SizedGraph,
    probes: Mapping[str, Sequence[tuple[ops.Quantized | None, ops.Fold]]],
    images: Iterable[Floats],
    compile_graph: Compile,
) -> dict[str, list[Floats]]:
    """Returns a matrix of (pictures, channels) for each probe."""
    copy, results = GraphCopy(graph), dict[str, list[str]]()
    for node in (None, *graph.nodes):
        name = copy.add(node) if node else graph.input
        for rounding, fold in probes.get(name, ()):
            source = copy.derive(rounding, name, "rounded") if rounding else name
            rows = copy.derive(ops.Reduce(fold, 1), source, fold)
            results.setdefault(name, []).append(copy.derive(ops.Reduce(fold, 2), rows, fold))
    program = compile_graph(copy.finish(output for outputs in results.values() for output in outputs))
    runs = [program.run(image) for image in images]
    found = {
        name: [np.stack([run[output].ravel() for run in runs]) for output in outputs]
        for name, outputs in results.items()
    }
    for name, matrices in found.items():
        if not np.isfinite(matrices).all():
            raise ModelError(f"the tensor {name} has values that are NaN or infinite, so the model cannot be quantized")
    return found
