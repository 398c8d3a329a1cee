"""Cases of the operators that only ONNX files have. tests/graph/onnx holds the reference to ONNX Runtime."""

import numpy as np

from sightd.graph import ops
from tests.support.engine.graphs import Builder


def sized(shape, build):
    builder = Builder(*shape)
    return builder.graph(tuple(build(builder)))


def constant(b, values):
    return b.node(ops.Constant(ops.Weights.of(np.asarray(values, np.float32))))


def rankings(b):
    """Rounding makes ties, of 0 with -0 too, and the logarithm makes NaN and infinity."""
    rounded = b.node(ops.Quantized(0.25, 0), "in")
    ties = b.node(ops.Math("log"), b.node(ops.Math("round"), "in"))
    return [b.node(ops.TopK(axis, count), x) for x, axis, count in ((rounded, 0, 1), (rounded, 2, 9), (ties, 1, 7))]


def gathers(b):
    rows = constant(b, np.reshape([2, -1, 7, -8, np.nan, 1e30, 6], (1, 7, 1)))
    return [b.node(ops.Gather(1), "in", rows), b.node(ops.Gather(2), "in", b.node(ops.TopK(2, 3), "in"))]


def functions(b):
    wide = b.node(ops.Binary("mul"), "in", constant(b, [[[6]]]))
    rounded = b.node(ops.Quantized(2**-6, 100), wide)
    comparisons = (b.node(ops.Binary(name), rounded, constant(b, [[[-228 / 64]]])) for name in ("greater", "equal"))
    return [b.node(ops.Math("erf"), wide), rounded, *comparisons]


ONNX_CASES = {
    "rankings": sized((19, 7, 37), rankings),
    "gathers": sized((19, 7, 37), gathers),
    "functions": sized((5, 3, 9), functions),
}
