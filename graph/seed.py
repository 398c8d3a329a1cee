"""Repeatable random weights, for timing and testing a graph that has none."""

import math
from dataclasses import replace

import numpy as np

from sightd.core.records import Floats, Shape
from sightd.graph import ops
from sightd.graph.model import Graph
from sightd.graph.passes import simplify


def with_seeded_weights(graph: Graph, seed: int = 0) -> Graph:
    """The scales keep the signal alive and bounded through any depth, so that a wrong layer shows."""
    plain = simplify(graph)
    summed = {name for node in plain.nodes if isinstance(node.op, ops.Add) for name in node.inputs}
    gains = {
        node.name: (math.sqrt(2) if op.activation else 1) * (0.4 if node.output in summed else 1)
        for node, op in plain.convolutions()
    }
    nodes = list(graph.nodes)
    for index, node in enumerate(nodes):
        if isinstance(op := node.op, ops.Conv):
            deviation = gains.get(node.name, 1) / math.sqrt(math.prod(op.weights.shape[1:]))
            weights = _uniform(op.weights.shape, deviation, (seed, index, 0))
            bias = op.bias and _uniform(op.bias.shape, 0.05, (seed, index, 1))
            nodes[index] = replace(node, op=replace(op, weights=weights, bias=bias))
    return replace(graph, nodes=tuple(nodes))


def _uniform(shape: Shape, deviation: float, seed: tuple[int, ...]) -> ops.Weights:
    def read() -> Floats:
        values = np.random.default_rng(seed).random(shape, dtype=np.float32)
        values -= 0.5
        values *= deviation * math.sqrt(12)
        return values

    return ops.Weights(shape, read)
