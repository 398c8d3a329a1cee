"""Repeatable random weights, for timing and testing a graph that has none."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from sightd.core.records import Floats, Shape
from sightd.graph import ops
from sightd.graph.arrays import with_arrays
from sightd.graph.composites.arithmetic import Arithmetic, Merge
from sightd.graph.composites.sliding import conv_in
from sightd.graph.model import Graph
from sightd.graph.passes import bypass_identities

# The ends of a uniform distribution are this many standard deviations from its centre.
_UNIFORM_HALF_WIDTH = math.sqrt(3)
_ACTIVATION_SCALE = ops.INT8_LIMIT / 4
_BRANCH_GAIN = 0.4
# These activations pass only half of a small signal.
_GAINS: dict[type, float] = {ops.Swish: 1.6, ops.HardSwish: 1.6}


def with_seeded_weights(graph: Graph, seed: int = 0) -> Graph:
    """The weights are scaled so that the signal neither vanishes nor explodes at any depth, and a wrong layer shows."""
    graph = graph.unsized
    gains = _gains(graph)
    nodes = [
        replace(node, op=with_arrays(node.op, _seeder(conv_in(node.op), gains.get(node.output, 1), (seed, index))))
        for index, node in enumerate(graph.nodes)
    ]
    return replace(graph, nodes=tuple(nodes))


def _gains(graph: Graph) -> dict[str, float]:
    """Returns a gain for each tensor: above 1 before an activation, and below 1 before a sum."""
    gains: dict[str, float] = {}
    for node in reversed(bypass_identities(graph.nodes, graph.outputs)):
        if isinstance(node.op, ops.Activation):
            gains[node.inputs[0]] = _GAINS.get(type(node.op), math.sqrt(2)) * gains.get(node.output, 1)
        elif node.op in (Merge(), Arithmetic("add")):
            gains |= dict.fromkeys(node.inputs, _BRANCH_GAIN)
    return gains


def _seeder(conv: ops.Conv | None, gain: float, seed: tuple[int, int]) -> Callable[[str, ops.Weights], ops.Weights]:
    numbers = count()
    half_width = _UNIFORM_HALF_WIDTH * gain
    if conv:
        half_width *= math.sqrt((2 if conv.activation else 1) / math.prod(conv.weights.shape[1:]))

    def seeded(field: str, array: ops.Weights) -> ops.Weights:
        def uniform(centre: float, spread: float) -> ops.Weights:
            return _uniform(array.shape, centre, spread, (*seed, next(numbers)))

        match field:
            case "weights" if conv and conv.quantization:
                return uniform(0, ops.INT8_LIMIT).changed(np.round)
            case "weights":
                return uniform(0, half_width)
            case "weight_scales":
                return uniform(ops.INT8_LIMIT / half_width, 0.1 * ops.INT8_LIMIT / half_width)
            case "input_scale" | "output_scale":
                return uniform(_ACTIVATION_SCALE, 0.1 * _ACTIVATION_SCALE)
            case "gain" | "variance" | "values":
                return uniform(1, 0.5)
            case "slopes":
                return uniform(0.2, 0.15)
        return uniform(0, 0.2 * _UNIFORM_HALF_WIDTH)

    return seeded


def _uniform(shape: Shape, centre: float, spread: float, seed: tuple[int, ...]) -> ops.Weights:
    def read() -> Floats:
        values = np.random.default_rng(seed).random(shape, dtype=np.float32)
        values *= 2 * spread
        values += centre - spread
        return values

    return ops.Weights(shape, read)
