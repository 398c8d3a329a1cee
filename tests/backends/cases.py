"""The one list of operator cases that every backend must pass. All are small enough for an emulator."""

import itertools

from sightd.graph import ops
from tests.backends.layer_cases import LAYER_CASES
from tests.support.engine.graphs import LEAKY, Builder

CASES = {}
"""The sized graphs, by name."""


def case(name, shape, build):
    builder = Builder(*shape, seed=len(CASES))
    outputs = build(builder)
    assert name not in CASES
    CASES[name] = builder.graph(outputs if isinstance(outputs, tuple) else None)


def conv_case(name, shape, outputs, kernel, **options):
    label = "-".join(
        [name, "x".join(map(str, shape)), f"to{outputs}", f"k{kernel}", *(f"{k}{v}" for k, v in options.items())]
    )
    case(label.replace(" ", ""), shape, lambda b: b.conv("in", outputs, kernel, **options))


# Every remainder of the register tile: pixels by rows, output channels by columns, input channels by runs.
for pixels in range(1, 27):
    conv_case("pointwise", (5, 1, pixels), 18, 1)
for outputs in (*range(1, 18), 23, 24, 25, 31, 32, 33):
    conv_case("pointwise", (6, 3, 4), outputs, 1)
for inputs in (1, 2, 3, 4, 7, 8, 9):
    conv_case("pointwise", (inputs, 4, 5), 16, 1, activation=None, bias=False)
conv_case("pointwise", (230, 10, 9), 255, 1)
conv_case("pointwise", (8, 21, 20), 8, 1)
conv_case("pointwise", (9, 7, 8), 12, 1, stride=2, pad=1)

for inputs, kernel, stride in itertools.product((1, 3, 9), (2, 3, 5), (1, 2, 3)):
    conv_case("dense", (inputs, 9, 11), 13, kernel, stride=stride, pad=kernel // 2)
for inputs in (3, 8):
    conv_case("dense", (inputs, 1, 1), 7, 3, pad=1)
    conv_case("dense", (inputs, 4, 3), 7, 3, pad=4)
    conv_case("dense", (inputs, 10, 9), 7, (1, 7), pad=(0, 0, 3, 3))
    conv_case("dense", (inputs, 10, 9), 7, (7, 1), pad=(3, 3, 0, 0), stride=(2, 1))
    conv_case("dense", (inputs, 10, 11), 7, 3, pad=(0, 1, 2, 0))
    conv_case("dense", (inputs, 10, 11), 7, 3, dilation=2, pad=2)
    conv_case("dense", (inputs, 10, 11), 7, 3, dilation=(3, 1), pad=1)
    conv_case("dense", (inputs, 8, 10), 7, 3, stride=2, rounding="same_upper")
    conv_case("dense", (inputs, 8, 10), 7, 3, stride=2, rounding="same_lower")
conv_case("dense", (3, 41, 37), 16, 3, pad=1)
conv_case("dense", (72, 9, 8), 90, 3, stride=2, pad=1)
conv_case("grouped", (12, 6, 7), 18, 3, groups=3, pad=1)
conv_case("grouped", (4, 6, 7), 8, 3, groups=4, pad=1)
conv_case("grouped", (20, 6, 7), 38, 1, groups=2)
for activation in (ops.Leaky(0.0), ops.Leaky(1.5), ops.Leaky(-0.5), ops.Sigmoid()):
    conv_case("activation", (4, 5, 6), 11, 1, activation=activation)

for height, width in ((20, 20), (17, 23), (18, 21), (19, 22), (4, 97)):
    conv_case("winograd", (16, height, width), 16, 3, pad=1)
conv_case("winograd", (19, 22, 23), 37, 3)
conv_case("winograd", (17, 20, 19), 20, 3, pad=(0, 2, 3, 0))
conv_case("winograd-shared", (101, 16, 23), 113, 3, pad=1)

for channels, (kernel, stride) in itertools.product((1, 7, 8, 20), ((3, 1), (3, 2), (5, 1), (5, 2), (2, 1), (7, 1))):
    conv_case("depthwise", (channels, 8, 11), channels, kernel, groups=channels, stride=stride, pad=kernel // 2)
for width in range(1, 8):
    conv_case("depthwise", (9, 2, width), 9, 3, groups=9, pad=1)
conv_case("depthwise", (24, 41, 37), 24, 3, groups=24, pad=1)
conv_case("depthwise", (6, 9, 10), 6, 3, groups=6, dilation=2, pad=(2, 0, 1, 3))
conv_case("depthwise", (6, 9, 10), 6, (5, 3), groups=6, stride=(2, 1), activation=None, bias=False)
conv_case("depthwise", (6, 4, 5), 6, 3, groups=6, pad=3)
conv_case("depthwise", (137, 3, 6), 137, 2, groups=137, activation=ops.Mish())


def chain_case(name, shape, middle, kernel, **sliding):
    def build(b):
        x = "in" if name == "last-two" else b.conv("in", middle)
        x = b.conv(x, middle, kernel, groups=middle, **sliding)
        x = x if name == "first-two" else b.conv(x, shape[0], activation=None)
        b.add(x, "in") if b.graph().shapes[x] == shape else None

    label = "-".join(map(str, ("chain", name, *shape, middle, kernel, *sliding.values())))
    case(label.replace(" ", ""), shape, build)


for kernel, stride, pad in (
    (3, 1, 1),
    (3, 2, 1),
    (5, 1, 2),
    (5, 2, 2),
    (3, 1, 0),
    (2, 3, 0),
    (3, 2, (0, 1, 0, 1)),
    (3, 1, 4),
):
    chain_case("whole", (5, 70, 23), 43, kernel, stride=stride, pad=pad)
    chain_case("first-two", (3, 23, 9), 10, kernel, stride=stride, pad=pad)
    chain_case("last-two", (21, 19, 7), 21, kernel, stride=stride, pad=pad)
chain_case("whole", (4, 53, 61), 70, 3, dilation=2, pad=2, activation=ops.Swish())

for name, kernel, options in (
    ("halving", 2, {"stride": 2}),
    ("darknet-same", 2, {"pad": (0, 1, 0, 1)}),
    ("spp", 9, {"pad": 4}),
    ("ceil", 3, {"stride": 2, "rounding": "ceil"}),
    ("same-upper", 3, {"stride": 2, "rounding": "same_upper"}),
    ("same-lower", 3, {"stride": 2, "rounding": "same_lower"}),
    ("oblong", (1, 3), {"stride": (3, 1)}),
):
    for shape in ((11, 10, 13), (16, 7, 6)):
        case(f"pool-{name}-{shape[0]}", shape, lambda b, k=kernel, o=options: b.pool("in", k, **o))

for order in itertools.permutations(range(3)):
    label = "".join(map(str, order))
    case(f"permute-{label}", (5, 3, 9), lambda b, o=order: b.node(ops.Permute(o), b.conv("in", 7)))
    case(f"permute-{label}-then-conv", (5, 3, 9), lambda b, o=order: b.conv(b.node(ops.Permute(o), "in"), 6, 3, pad=1))

case("upsample", (11, 3, 4), lambda b: b.node(ops.Upsample((2, 2)), "in"))
case("upsample-oblong", (3, 5, 4), lambda b: b.node(ops.Upsample((1, 3)), "in"))
case("leaky", (11, 30, 41), lambda b: b.node(LEAKY, "in"))
case("sigmoid", (5, 3, 4), lambda b: b.node(ops.Sigmoid(), "in"))
case("leaky-after-conv", (5, 3, 4), lambda b: b.node(LEAKY, b.conv("in", 9, activation=None)))
case("leaky-after-sum", (5, 3, 4), lambda b: b.node(LEAKY, b.add(b.conv("in", 5, activation=None), "in")))
case("sum-of-three", (9, 4, 5), lambda b: b.add("in", b.conv("in", 9), b.pool("in", 3, pad=1)))
case("sum-with-itself", (9, 4, 5), lambda b: b.add(t := b.conv("in", 9), t))
case("residual-pointwise", (19, 4, 5), lambda b: b.add(b.conv("in", 19), "in"))
case("residual-grouped", (18, 4, 5), lambda b: b.add("in", b.conv("in", 18, groups=2)))
case("residual-depthwise", (11, 4, 7), lambda b: b.add("in", b.conv("in", 11, 3, groups=11, pad=1)))
case("residual-winograd", (18, 19, 21), lambda b: b.add(b.conv("in", 18, 3, pad=1), "in"))
case("residual-sigmoid", (7, 4, 5), lambda b: b.add(b.conv("in", 7, activation=ops.Sigmoid()), "in"))
case("residual-made-later", (7, 4, 5), lambda b: b.add(b.conv("in", 7), b.pool("in", 3, pad=1)))
case("residual-also-output", (7, 4, 5), lambda b: (t := b.conv("in", 7), b.add(t, "in")))
case("concat", (3, 4, 5), lambda b: b.concat(b.conv("in", 5), "in", b.pool("in", 3, pad=1), b.conv("in", 9)))
case("concat-twice-the-same", (3, 4, 5), lambda b: b.concat(t := b.conv("in", 5), t))
case("concat-nested", (3, 4, 5), lambda b: b.concat(b.concat(t := b.conv("in", 5), b.conv("in", 2)), b.conv(t, 3)))
case("concat-two-readers", (3, 4, 5), lambda b: (b.concat(t := b.conv("in", 5), "in"), b.concat("in", t)))
case("concat-permuted", (4, 4, 4), lambda b: b.concat(b.node(ops.Permute((2, 0, 1)), "in"), b.conv("in", 3)))
case("concat-part-feeds-stem", (3, 6, 7), lambda b: b.concat(b.conv(t := b.conv("in", 3), 5, 3, pad=1), t))
case("concat-part-feeds-winograd", (3, 20, 21), lambda b: b.concat(b.conv(t := b.conv("in", 17), 18, 3, pad=1), t))
case("concat-part-is-residual", (3, 4, 5), lambda b: b.concat(b.add(b.conv(t := b.conv("in", 5), 5), t), t))


def residual_case(name, shape, activation, kernel, **options):
    def before(b):
        b.node(activation, b.add(b.conv("in", shape[0], kernel, activation=None, **options), "in"))

    def after(b):
        b.add(b.conv("in", shape[0], kernel, activation=activation, **options), "in")

    for build in (before, after):
        case(f"residual-{build.__name__}-{type(activation).__name__.lower()}-{name}", shape, build)


for activation in (ops.Swish(), ops.Clip(-0.2, 0.5)):
    residual_case("pointwise", (85, 3, 7), activation, 1)
    residual_case("winograd", (37, 20, 21), activation, 3, pad=1)
    residual_case("depthwise", (85, 5, 7), activation, 3, pad=1, groups=85)

CASES |= {name: script.seeded_graph() for name, script in LAYER_CASES.items()}
