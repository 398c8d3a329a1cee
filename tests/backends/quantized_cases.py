"""Graphs as QDQ files give them: floats that are rounded to levels, and weights that lie on levels."""

import numpy as np

from sightd.backends.native.steps import KernelTable
from sightd.graph import ops
from tests.support.engine.graphs import Builder, window

NEON = KernelTable(4, 4, 5, 16, 5, 64)
A76, A72 = KernelTable(1, 4, 5, 16, 5, 0, 120, 0, 4, 16, 0), KernelTable(1, 4, 4, 16, 5, 0, 120, 0, 4, 7, 1)


class QuantizedBuilder(Builder):
    def sides(self, name):
        return self.graph().shapes[name]

    def rounded(self, source):
        """Levels that span about -4 to 4, so that some values saturate."""
        scale = float(np.float32(self.random.uniform(0.02, 0.04)))
        return self.node(ops.Quantized(scale, int(self.random.integers(-60, 60))), source)

    def sums(self, source, outputs, kernel=1, groups=1, activation=None, zero_points=False, **sliding):
        sliding = window(kernel, **sliding)
        shape = outputs, self.sides(source)[0] // groups, *sliding.kernel
        scales = (self.random.uniform(0.01, 0.03, outputs) / np.prod(shape[1:]) ** 0.5).astype(np.float32)
        zeros = self.random.integers(-30, 30, outputs) * zero_points
        whole = self.random.integers(-127, 128, shape) - zeros[:, None, None, None]
        values = whole.astype(np.float32) * scales[:, None, None, None]
        weights = ops.Weights(shape, lambda: values, levels=ops.Levels(tuple(scales.tolist()), tuple(zeros.tolist())))
        bias = ops.Weights.of(self.random.normal(0, 0.3, outputs).astype(np.float32))
        return self.node(ops.Conv(weights, bias, sliding, groups, activation), source)

    def layer(self, source, outputs, kernel=1, **options):
        return self.rounded(self.sums(source, outputs, kernel, **options))

    def silu(self, source):
        gate = self.rounded(self.node(ops.Sigmoid(), source))
        return self.rounded(self.node(ops.Binary("mul"), source, gate))


QUANTIZED_CASES = {}


def case(name, shape, build):
    builder = QuantizedBuilder(*shape, seed=len(QUANTIZED_CASES))
    build(builder, builder.rounded("in"))
    QUANTIZED_CASES[name.replace(" ", "")] = builder.graph()


def layer_case(shape, outputs, kernel, **options):
    """Each layer gives levels, and floats too."""
    name = "-".join(map(str, ("layer", *shape, outputs, kernel, *(f"{k}{v}" for k, v in options.items()))))
    case(name, shape, lambda b, x: (b.layer(x, outputs, kernel, **options), b.sums(x, outputs, kernel, **options)))


# Every width of panel, every remainder of a run, and more pixels than a stage or a block holds.
for inputs, outputs in ((1, 1), (2, 7), (5, 12), (11, 16), (14, 24), (16, 32), (23, 47), (32, 64), (50, 81), (71, 130)):
    layer_case((inputs, 3, 5), outputs, 1)
layer_case((8, 19, 27), 16, 1, activation=ops.Leaky(0.0))
layer_case((3, 21, 30), 17, 3, stride=2, pad=1, activation=ops.Leaky(0.1))
layer_case((16, 6, 7), 20, 3, pad=(0, 2, 3, 1), activation=ops.Clip(-1, 2))
layer_case((35, 5, 4), 9, 3, pad=1, dilation=2, activation=ops.Leaky(-1.5))
layer_case((6, 10, 11), 5, 9, stride=2, pad=4)
layer_case((12, 4, 5), 18, 3, groups=3, pad=1)
layer_case((9, 12, 11), 70, 3, pad=1, zero_points=True)
layer_case((14, 3, 4), 10, 1, groups=2, zero_points=True)
for channels, kernel, stride in ((3, 3, 1), (12, 3, 2), (24, 5, 1), (40, 5, 2), (64, 2, 1), (83, (9, 1), 1)):
    layer_case((channels, 7, 6), channels, kernel, groups=channels, stride=stride, pad=2)
layer_case((5, 2, 131), 5, 3, groups=5, dilation=2, pad=(4, 1, 7, 0), activation=ops.Leaky(0.0))


def c2f(b, x):
    """A block of YOLOv8, as ONNX Runtime quantizes it."""
    whole = b.silu(b.layer(x, 32))
    half = b.node(ops.Slice(0, 16, 32), whole)
    total = b.rounded(b.node(ops.Binary("add"), half, b.silu(b.layer(half, 16, 3, pad=1))))
    b.sums(b.rounded(b.concat(whole, total)), 8)


def shuffle(b, x, half):
    joined = b.rounded(b.concat(b.layer(x, half), b.layer(x, half)))
    b.node(ops.Take(0, np.arange(2 * half, dtype=np.int32).reshape(2, half).T.ravel()), joined)


def movements(b, x):
    b.node(ops.Upsample((2, 3)), b.pool(x, 3, stride=2, pad=1))
    b.pool(b.node(ops.Pad(((1, 0), (0, 2), (3, 1))), x), 5, pad=2)
    b.pool(x, 2, pad=2)
    b.rounded(b.node(ops.Reshape((7, 5, 19)), b.node(ops.Permute((2, 0, 1)), x)))
    b.node(ops.Take(2, np.array([4, 0, 0, 2], np.int32)), b.node(ops.Take(0, np.array([18, 3, 3], np.int32)), x))
    b.rounded(b.node(ops.Permute((1, 2, 0)), "in"))


def gated(b, x):
    gate = b.rounded(b.node(ops.HardSigmoid(0.2, 0.5), b.layer(b.pool(x, (3, 4)), 70)))
    b.rounded(b.node(ops.Binary("mul"), x, gate))
    b.rounded(b.node(ops.Binary("add"), x, b.layer(x, 1)))


def every_level(b, _):
    ramp = b.node(ops.Constant(ops.Weights.of(np.linspace(-9, 9, 600, dtype=np.float32).reshape(20, 5, 6))))
    half = b.node(ops.Constant(ops.Weights.of(np.full((1, 1, 1), 0.5, np.float32))))
    x = b.node(ops.Quantized(2**-4, 3), b.node(ops.Binary("add"), "in", ramp))
    b.rounded(b.node(ops.Binary("sub"), b.node(ops.Math("sin"), x), half))
    # Every other level is a tie here.
    b.node(ops.Quantized(2**-3, -7), b.node(ops.Binary("add"), x, b.node(ops.Quantized(2**-4, 0), "in")))


case("c2f", (8, 9, 7), c2f)
case("zip", (4, 3, 5), lambda b, x: shuffle(b, x, 19))
case("short-shuffle", (4, 3, 5), lambda b, x: shuffle(b, x, 6))
case("movements", (19, 5, 7), movements)
case("gated", (70, 3, 4), gated)
case("every-level", (20, 5, 6), every_level)
case("long-rows", (3, 9, 1200), lambda b, x: b.rounded(b.node(ops.Binary("mul"), x, b.rounded("in"))))
