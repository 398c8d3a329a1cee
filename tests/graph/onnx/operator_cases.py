"""Small ONNX graphs. Each takes a builder and the random sides of its input, and returns its outputs."""

import itertools

import numpy as np

CASES = {}
"""Each case's opset and function, by name."""
END = 2**63 - 1


def case(name, build, opset=17):
    assert name not in CASES
    CASES[name] = opset, build


def ints(*values):
    return np.array(values, np.int64)


def conv(b, c, outputs=6, kernel=(3, 3), group=1, x="in", **options):
    return b.Conv(x, b.weights(outputs, c // group, *kernel), b.weights(outputs), group=group, **options)


def rows(b, c):
    return b.Transpose(b.Reshape("in", [1, c, -1]), perm=[0, 2, 1])


case("conv", lambda b, c, h, w: conv(b, c, pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]), 11)
case("conv-depthwise", lambda b, c, h, w: conv(b, c, 2 * c, group=c, auto_pad="SAME_LOWER", strides=[2, 2]))
case("conv-1d", lambda b, c, h, w: conv(b, c * h, kernel=(3,), x=b.Reshape("in", [1, -1, w]), pads=[1, 2]))
case("conv-of-a-batch", lambda b, c, h, w: conv(b, 1, x=b.Reshape("in", [c, 1, h, w])))
case("conv-batch-norm", lambda b, c, h, w: b.BatchNormalization(conv(b, c), *b.weights(3, 6), b.weights(6) ** 2))
case(
    "conv-transpose",
    lambda b, c, h, w: b.ConvTranspose(
        "in", b.weights(c, 2, 3, 4), b.weights(2 * c), group=c, strides=[2, 3], pads=[1, 0, 1, 2], output_padding=[1, 0]
    ),
)
for ceil, pads in itertools.product((0, 1), ([0, 0, 0, 0], [1, 1, 1, 0])):
    pool = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": pads, "ceil_mode": ceil}
    case(f"max-pool-{ceil}-{pads[0]}", lambda b, *_, pool=pool: b.MaxPool("in", **pool), 22)
    case(
        f"average-pool-{ceil}-{pads[0]}",
        lambda b, *_, pool=pool: [b.AveragePool("in", count_include_pad=counts, **pool) for counts in (0, 1)],
        22,
    )
case("global-pools", lambda b, *_: [b.GlobalAveragePool("in"), b.GlobalMaxPool("in")])
case("local-response", lambda b, *_: b.LRN("in", size=3, alpha=0.5))

for mode, places in itertools.product(
    ("nearest", "linear", "cubic"), ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
):
    form = {"mode": mode, "coordinate_transformation_mode": places}
    case(
        f"resize-{mode}-{places}",
        lambda b, c, h, w, form=form: [
            b.Resize("in", None, [1, 1, 2.0, 2], nearest_mode="floor", **form),
            b.Resize("in", None, None, [1, c, 17, 4], **form),
        ],
        13,
    )
case("resize-opset-11", lambda b, *_: b.Resize("in", np.empty(0), [1, 1, 3.0, 2], mode="linear"), 11)
case("upsample", lambda b, *_: b.Upsample("in", [1, 1, 2.0, 2]), 9)
for mode, padding, align in (("bilinear", "zeros", 0), ("bilinear", "border", 1), ("nearest", "zeros", 0)):
    form = {"mode": mode, "padding_mode": padding, "align_corners": align}
    case(
        f"grid-sample-{mode}-{padding}",
        lambda b, c, h, w, form=form: b.GridSample(
            b.Reshape(conv(b, c, 8, (1, 1)), [2, 4, h, w]), b.Reshape(conv(b, c, 4, (1, 1)), [2, w, h, 2]), **form
        ),
    )

for kind in ("Erf", "HardSwish", "HardSigmoid", "Mish", "Softplus", "Softsign", "Elu", "Selu", "Celu", "Tanh", "Gelu"):
    case(kind.lower(), lambda b, *_, kind=kind: getattr(b, kind)(b.Mul("in", 4.0)), 20)
case("gelu-tanh", lambda b, *_: b.Gelu(b.Mul("in", 4.0), approximate="tanh"), 20)
case("clip", lambda b, *_: [b.Clip("in", -0.5), b.Clip("in", None, 0.3), b.Clip("in", 0.5, 0.2)])
case("clip-by-attributes", lambda b, *_: b.Clip("in", min=0.0, max=0.5), 10)
case("prelu", lambda b, c, h, w: b.PRelu("in", b.weights(c, 1, 1)))
case("broadcast", lambda b, c, h, w: b.Div(b.Sub(b.weights(w), "in"), b.Add(b.Pow(b.weights(2, 1, h, 1), 2.0), 1.0)))
case("mask-of-infinities", lambda b, *_: b.Sigmoid(b.Where(b.Less("in", 0.2), "in", np.inf)))
case("logic", lambda b, *_: b.Cast(b.And(b.GreaterOrEqual("in", -0.5), b.Not(b.Greater("in", 0.5))), to=1))
case(
    "whole-numbers",
    lambda b, *_: [b.Div(x := b.Cast(b.Mul("in", 900.0), to=7), -7), b.Mod(x, 80), b.Mod(x, -9, fmod=1)],
)
case("reduce-by-attributes", lambda b, *_: [b.ReduceMean("in", axes=[1, -1], keepdims=0), b.ReduceL2("in")], 11)
case("reduce-by-inputs", lambda b, *_: [b.ReduceMax("in", [2]), b.ReduceSum("in", [-1], keepdims=0)], 18)
case("softmax-opset-11", lambda b, *_: b.Softmax("in", axis=2), 11)
case("softmax", lambda b, *_: [b.Softmax("in", axis=1), b.LogSoftmax("in")])
case("cumulative-sum", lambda b, *_: [b.CumSum("in", 2), b.CumSum("in", 1, reverse=1, exclusive=1)])

case("layer-norm", lambda b, c, h, w: b.LayerNormalization(rows(b, c), b.weights(c), b.weights(c)))
case("instance-norm", lambda b, c, h, w: b.InstanceNormalization("in", b.weights(c), b.weights(c)))
case("linear", lambda b, c, h, w: b.Add(b.weights(7), b.Mul(b.MatMul(rows(b, c), b.weights(c, 7)), b.weights(7))))
case("linear-with-a-term-for-each-row", lambda b, c, h, w: b.Add(b.MatMul("in", b.weights(w, h)), b.weights(h, 1)))
case("gemm", lambda b, c, h, w: b.Gemm(b.Flatten("in", axis=3), b.weights(5, w), b.weights(5), transB=1, alpha=2.0))
case(
    "products", lambda b, c, h, w: [b.MatMul("in", b.Transpose("in", perm=[0, 1, 3, 2])), b.MatMul("in", b.weights(w))]
)
case("einsum", lambda b, c, h, w: b.Einsum("in", b.weights(1, 5, c), equation="bchw,bkc->bkhw"))
case("attention", lambda b, *_: b.Attention("in", b.Neg("in"), "in"), 23)

case(
    "slices", lambda b, *_: [b.Slice("in", [1, 0], [END, END], [2, 3], [2, 2]), b.Slice("in", [-1], [-END], [3], [-2])]
)
case(
    "split",
    lambda b, c, h, w: [
        *b.Split("in", [2, h - 2], axis=2, outputs=2),
        *b.Split("in", axis=-1, num_outputs=2, outputs=2),
    ],
    18,
)
case(
    "pads",
    lambda b, *_: [b.Pad("in", [0, 0, 1, -1, 0, 0, 2, 3], mode=mode) for mode in ("constant", "edge", "reflect")],
)
case("tile-and-expand", lambda b, *_: [b.Tile("in", [2, 1, 1, 3]), b.Expand(b.Unsqueeze("in", [2]), [3, 1, 1])])
case("gather", lambda b, *_: [b.Gather("in", [[0, -1], [2, 2]], axis=3), b.Gather("in", -2, axis=2)])
case(
    "pixel-shuffle",
    lambda b, c, h, w: b.SpaceToDepth(b.DepthToSpace(conv(b, c, 8), blocksize=2, mode="CRD"), blocksize=2),
)
case("top-k", lambda b, *_: [*b.TopK("in", [3], axis=2, outputs=2), *b.TopK("in", [2], largest=0, outputs=2)])
case(
    "arg-max", lambda b, *_: [b.ArgMax(b.Round("in"), axis=3, select_last_index=1), b.ArgMin("in", axis=2, keepdims=0)]
)


def best_rows(b, c, h, w):
    table = rows(b, c)
    _, best = b.TopK(b.ReduceMax(table, axes=[-1], keepdims=0), [7], outputs=2)
    column = b.Unsqueeze(best, [-1])
    return [
        b.GatherElements(table, b.Tile(column, [1, 1, c]), axis=1),
        b.Gather(b.weights(h * w, 4), best),
        b.GatherND(table, column, batch_dims=1),
    ]


def assignment_to_a_slice(b, c, h, w):
    places = np.moveaxis(np.indices((1, c, 2)), 0, -1) + ints(0, 0, 1)
    scattered = b.ScatterND("in", ints(0, 0, 3, 0, 1, 1).reshape(2, 3), b.weights(2, w))
    return [b.ScatterND("in", places, b.Exp(b.Slice("in", [0], [2], [2]))), scattered]


def shape_arithmetic(b, c, h, w):
    shape = b.Shape("in")
    width = b.Gather(shape, 3)
    half = b.Cast(b.Floor(b.Mul(b.Cast(width, to=1), 0.5)), to=7)
    sides = b.Concat([0], b.Unsqueeze(b.Mul(b.Gather(shape, 1), b.Gather(shape, 2)), [0]), [-1], axis=0)
    positions = b.Cast(b.Range(0, half, 1), to=1)
    return b.Add(b.Slice(b.Reshape("in", sides), [0], b.Unsqueeze(half, [0]), [2]), positions)


def quantized(b, x, scale, zero):
    return b.DequantizeLinear(b.QuantizeLinear(x, scale, zero), scale, zero)


def levels(b, dtype, *shape):
    return b.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape).astype(dtype)


def qdq_convolution(b, c, h, w):
    """The scales are powers of two, so that every sum is exact and no rounding can go either way."""
    weights = b.DequantizeLinear(
        levels(b, np.uint8, 3, c, 3, 3), [2**-8, 2**-9, 2**-7], np.uint8([128, 100, 140]), axis=0
    )
    y = b.Conv(quantized(b, "in", 2**-7, np.int8(-5)), weights)
    return quantized(b, b.MaxPool(quantized(b, y, 2**-6, np.uint8(0)), kernel_shape=[2, 2]), 2**-6, np.uint8(0))


def linear_convolution(b, c, h, w):
    given, made = (2**-7, np.uint8(120)), (2**-5, np.uint8(90))
    x = b.QuantizeLinear("in", *given)
    y = b.QLinearConv(
        x, *given, levels(b, np.uint8, 4, c, 1, 1), 2**-7, np.uint8(130), *made, np.int32([1, -900, 70, 5])
    )
    return b.DequantizeLinear(
        b.QLinearAdd(y, *made, y, *made, 2**-4, np.uint8(7), domain="com.microsoft"), 2**-4, np.uint8(7)
    )


def linear_softmax(b, opset):
    given, made = (2**-6, np.uint8(128)), (2**-8, np.uint8(0))
    # Equal values have shares that lie far from where the rounding turns.
    x = b.QuantizeLinear(b.Mul(b.Slice("in", [0, 0, 0], [2, 2, 4], [1, 2, 3]), 0.0), *given)
    return b.DequantizeLinear(b.QLinearSoftmax(x, *given, *made, axis=1, opset=opset, domain="com.microsoft"), *made)


case("linear-softmax", lambda b, *_: [linear_softmax(b, 12), linear_softmax(b, 13)])
case("best-rows", best_rows)
case("assignment-to-a-slice", assignment_to_a_slice)
case("shape-arithmetic", shape_arithmetic)
case("qdq-convolution", qdq_convolution)
case("qdq-for-each-channel", lambda b, c, h, w: quantized(b, "in", 2.0 ** -np.arange(5, 5 + c), levels(b, np.int8, c)))
case("linear-convolution", linear_convolution)
