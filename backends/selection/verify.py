"""Compares a program with the numpy backend, and builds the small graphs that backends are tested on."""

import math
from collections.abc import Mapping

import numpy as np

from sightd.backends.numpy.backend import NumpyProgram
from sightd.backends.protocols import Profiled, Program
from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.composites.arithmetic import Merge
from sightd.graph.model import Graph, Node, SizedGraph
from sightd.graph.seed import with_seeded_weights
from sightd.graph.shapes import with_size
from sightd.graph.symbolic import AnyOp

# fp16 rounds by up to 5e-4, which a hundred layers raise about tenfold. A wrong kernel is off by 0.1 or more.
MAX_ERROR = {"fp32": 1e-4, "fp16": 2e-2}


def sample_input(graph: SizedGraph, values: tuple[float, float] = (0.0, 1.0), seed: int = 0) -> Floats:
    """Returns noise between the two `values`."""
    return np.random.default_rng(seed).uniform(*values, graph.shapes[graph.input]).astype(np.float32)


def precision_of(program: Program) -> str:
    return program.precision if isinstance(program, Profiled) else "fp32"


def error_of(outputs: Mapping[str, Floats], graph: SizedGraph, image: Floats) -> float:
    """Returns the largest relative L2 distance of an output from the numpy backend's."""
    return max(_distance(outputs[name], expected) for name, expected in NumpyProgram(graph).run(image).items())


def _distance(found: Floats, expected: Floats) -> float:
    is_finite = np.isfinite(expected)
    if not np.array_equal(np.isfinite(found), is_finite):
        return math.inf
    reference = expected[is_finite].astype(np.float64)
    return float(np.linalg.norm(found[is_finite] - reference) / max(float(np.linalg.norm(reference)), 1e-30))


def small_detector() -> SizedGraph:
    """Builds a graph with each kind of layer that detectors spend their time in, at sizes that fill no tile evenly."""
    return _seeded(
        3,
        52,
        ("stem", _conv(3, 32, 3, stride=2), "input"),
        ("dense", _conv(32, 32, 3), "stem"),
        ("sum", Merge(), "stem", "dense"),
        ("pooled", ops.MaxPool(ops.Window((2, 2), (2, 2))), "sum"),
        ("depthwise", _conv(32, 32, 3, groups=32), "pooled"),
        ("larger", ops.Upsample((2, 2)), "depthwise"),
        ("joined", ops.Concat(), "larger", "sum"),
        ("output", _conv(64, 21, 1), "joined"),
    )


def pointwise_graph() -> SizedGraph:
    """Builds a single 1x1 convolution, which needs only one kernel and is the work that suits a GPU best."""
    return _seeded(256, 32, ("output", _conv(256, 256, 1), "input"))


def _conv(inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> ops.Conv:
    weights, bias = np.zeros((outputs, inputs // groups, side, side), np.float32), np.zeros(outputs, np.float32)
    window = ops.Window((side, side), (stride, stride), padding=ops.Padding(*[side // 2] * 4))
    return ops.Conv(ops.Weights.of(weights), ops.Weights.of(bias), window, groups, ops.Leaky(0.1))


def _seeded(channels: int, side: int, *layers: tuple[str, AnyOp, *tuple[str, ...]]) -> SizedGraph:
    nodes = tuple(Node(name, op, tuple(inputs), name) for name, op, *inputs in layers)
    graph = Graph(input="input", channels=channels, nodes=nodes, outputs=("output",))
    return with_size(with_seeded_weights(graph), (side, side))
