"""The operator cases that are written as ncnn layers: each type, each of its forms, and each rank."""

import itertools
import math

from tests.support.engine.scripts import Script, conv, shape_keys

LAYER_CASES = {}
GRID = (11, 6, 7)
SHAPES = ((462,), (22, 21), GRID, (11, 3, 2, 7))


def case(name, *lines, shape=GRID):
    name = "-".join(name.split())
    assert name not in LAYER_CASES, name
    LAYER_CASES[name] = Script(shape, *lines)


def forms(kind, *each_keys, shape=GRID):
    for keys in each_keys:
        case(f"{kind} {'x'.join(map(str, shape))} {keys}", f"{kind} {keys}", shape=shape)


def ranked(shape, *lines):
    case(f"rank{len(shape)} {' '.join(lines)}", f"Reshape in>x {shape_keys(shape)}", *lines)


def constant(name, shape):
    return f"MemoryData >{name} {shape_keys(shape)}"


WIDE = "BinaryOp 0=2 1=1 2=30.0"
FUSED = ("9=1", "9=3 -23310=2,-0.3,0.6", "9=4", "9=5", "9=6 -23310=2,0.7,0.4")
ALONE = ("Swish", "Mish", "Sigmoid", "TanH", "HardSigmoid", "HardSwish 0=0.4 1=0.3", "Clip 0=-0.2 1=0.5", "Clip 1=0.5")
for layer in ALONE:
    case(layer, layer)
    case(f"wide {layer}", WIDE, layer)
    case(f"dense then {layer}", conv(11, 19), layer)
    case(f"per channel then {layer}", conv(11, 11, 3, "4=1", groups=11), layer)
for keys in FUSED:
    case(f"dense {keys}", conv(11, 19, 3, keys))
    case(f"staged winograd {keys}", conv(16, 37, 3, f"4=1 {keys}"), shape=(16, 18, 21))
case("staged depthwise of many channels", conv(139, 139, 3, "4=1 9=5", groups=139), shape=(139, 3, 7))
case("swish then residual", conv(11, 11), "Swish", "BinaryOp t1,in>")
forms("Dropout", "", "0=0.5")
case("noop", conv(11, 3), "Noop t0,in>a,b", "Concat a,b>")
forms("LRN", "", "1=3 2=2.0 3=0.5", "1=4", "0=1", "0=1 1=4 2=3.0")

for op in range(28):
    positive, above_one = op in (5, 6, 8, 17), op == 25
    reach = (
        "BinaryOp 0=2 1=1 2=3.0"
        if op in (2, 3, 18, 19)
        else f"BinaryOp 0=0 1=1 2={2.1 if positive or above_one else 0.0}"
    )
    case(f"unary {op}", reach, f"UnaryOp 0={op}")
for op in range(19):
    shifted = f"BinaryOp in>a 0=0 1=1 2={1.5 if op in (6, 9) else 0.1}", "BinaryOp a>a3 0=2 1=1 2=3.0"
    case(f"binary {op}", *shifted, constant("b", GRID), f"BinaryOp a3,b> 0={op}")
    case(f"binary {op} scalar", *shifted, f"BinaryOp 0={op} 1=1 2=1.3")
for shape, others in {
    (22, 21): ((1,), (22,), (21,), (1, 21), (22, 1)),
    GRID: ((1,), (11,), (7,), (11, 6), (1, 6), (11, 1, 1), (1, 6, 7), (11, 1, 7), (1, 6, 1)),
    (11, 3, 2, 7): ((11,), (7,), (11, 3), (11, 3, 2), (1, 3, 1, 7)),
}.items():
    for other, wires in itertools.product(others, ("x,b>", "b,x>")):
        ranked(shape, constant("b", other), f"BinaryOp {wires} 0=1")
case("vector that fits both axes", "Reshape in>x 0=4 1=4", constant("b", (4,)), "BinaryOp x,b>", shape=(1, 4, 4))
case("both operands stretch", constant("b", (5, 1, 7)), "BinaryOp in,b> 0=2", shape=(1, 6, 1))
case("squeeze and excite", "Pooling 0=1 4=1", "InnerProduct 0=11 1=1 2=121 9=4", "BinaryOp in,t1> 0=2")
for keys in ("0=0", "0=1", "0=2", "0=1 -23301=3,0.5,-2.0,1.0"):
    case(f"eltwise {keys}", conv(11, 11), "Sigmoid in>", f"Eltwise in,t0,t1> {keys}")

for shape in SHAPES:
    rank, channels = len(shape), shape[0]
    ranked(shape, f"BatchNorm 0={channels} 1=0.01")
    ranked(shape, "Flatten")
    ranked(shape, "InnerProduct 0=13 1=1 2=6006 9=2 -23310=1,0.2")
    if rank < 4:
        ranked(shape, f"Scale 0={channels} 1={rank % 2}")
        ranked(shape, f"PReLU 0={channels}")
        ranked(shape, "PReLU 0=1")
    for axis in (*range(rank), -1):
        ranked(shape, f"Softmax 0={axis} 1=1")
        ranked(shape, "Sigmoid x>y", f"Concat y,x,y> 0={axis}")
        ranked(shape, f"Slice x>a,b -23300=2,1,-233 1={axis}")
        ranked(shape, f"Crop -23309=1,1 -23310=1,999 -23311=1,{axis}")
    for order in range(math.factorial(rank)):
        ranked(shape, f"Permute 0={order}", "Swish")
    for count, keep in itertools.product(range(1, rank + 1), (0, 1)):
        for axes in itertools.combinations(range(rank), count):
            ranked(shape, f"Reduction 0=2 1=0 -23303={count},{','.join(map(str, axes))} 4={keep} 5=1")
    for kind in range(3):
        ranked(shape, f"Padding 0=1 1=0 2=2 3=3 4={kind} 5=0.5 {'7=2 8=1' * (rank > 2)}")
for op in range(11):
    case(f"reduction {op}", "BinaryOp 0=0 1=1 2=1.2", f"Reduction 0={op} 1=0 2=1.5 -23303=1,-2 5=1")
forms("Reduction", "0=3", "0=4 4=1")
case("softmax of large logits", WIDE, WIDE, "Softmax")
case("scale by a second input", "Pooling 4=1", "Scale in,t0> 0=-233")
ranked((22, 21), "InnerProduct 0=9 1=1 2=189")
ranked((462,), conv(462, 5))
ranked((22, 21), conv(1, 5, 3))

forms("Reshape", "0=-1 1=11", "0=0 1=-1", "0=-1 1=0 2=0", "0=7 1=2 11=3 2=-1", "0=6 1=7 2=11", "0=11 1=-1 3=1")
forms("Reshape", '6="-1,*(0h,1),//(+(0c,1),12)"', '6="*(0w,0h),0c"')
forms("Crop", "0=1 1=2 2=3 3=4 4=2 5=5", "2=4 3=99 4=99 5=3", "0=1 3=-233 4=-233 5=-233 6=2 7=1 8=3")
forms("Crop", "-23309=3,1,-233,-3 -23310=3,-2,-233,0", "-23309=2,1,2 -23310=2,5,4 -23311=2,2,1")
forms("Crop", '19="1,/(0c,2)" 20="-(0w,1),0c" 21="2,0"')
case("crop like a second input", conv(11, 5, 3), "Crop in,t0> 0=1 1=2 2=3")
case("slice in three", "Slice in>a,b,c -23300=3,-233,-233,-233")
case("slice at places", "Slice in>a,b,c -23302=2,2,-1 1=2")
forms("Padding", "8=5", "7=3 0=1", "0=1 1=2 2=3 3=1 6=11")
forms("Reorg", "0=2", "0=2 1=1", "0=3")
forms("YoloV5Focus", "", shape=(3, 8, 11))
for channels, groups in ((2, 2), (12, 2), (58, 2), (24, 3), (32, 8)):
    forms("ShuffleChannel", f"0={groups}", f"0={groups} 1=1", shape=(channels, 5, 9))
case("shuffle of a permuted grid", "Permute 0=3", "ShuffleChannel 0=2")

for kind in (1, 2, 3):
    forms(
        "Interp",
        *(
            f"0={kind} {keys}"
            for keys in ("1=2.0 2=2.0", "1=1.5 2=0.7", "1=1.1 2=1.3", "3=13 4=5", "3=6 4=20", "3=9 4=17 6=1")
        ),
    )
    ranked((22, 21), f"Interp 0={kind} 1=2.0 2=1.5")
    ranked((462,), f"Interp 0={kind} 3=2 4=3")
    case(f"interp {kind} like a second input", conv(11, 2, 3, "4=3"), f"Interp in,t0> 0={kind} 5=1")
    forms("Interp", f'0={kind} 9="*(0w,2),+(0h,3)"')

for mode, counted in itertools.product(range(4), range(2)):
    forms("Pooling", f"0=1 1=3 2=2 3={int(mode < 2)} 5={mode} 6={counted}")
forms("Pooling", "0=1 1=2 2=2", "0=1 1=3 11=2 13=1 15=0 14=2 5=1", "4=1", "0=1 4=1")
for kind in range(2):
    forms("Pooling", *(f"0={kind} 7=1 {keys}" for keys in ("8=1", "8=3 18=4", "8=-233 18=2", "8=9")))
case("padding value", conv(11, 5, 3, "4=2 18=0.7"))
case("padding value same", conv(11, 11, 3, "3=2 4=-233 18=-1.0", groups=11))
for kernel, keys in (
    (2, "3=2"), (4, "3=2 4=1 9=1"), (3, "3=2 4=1 18=1"), (1, "3=2"), (3, ""), (3, "3=3 13=2 2=2 12=3"),
    (3, "3=2 2=2 18=3 19=0"), (4, "3=2 4=-233 20=13 21=11"), (4, "3=2 4=-234 20=13 21=11"),
    (5, "3=2 4=1 14=0 15=2 16=3"),
):  # fmt: skip
    for groups, outputs in ((1, 5), (12, 12), (3, 6)):
        line = conv(12, outputs, kernel, keys, groups=groups, kind="Deconvolution")
        case(f"deconv {groups} k{kernel} {keys}", line, shape=(12, 6, 7))

for first, second in (
    ((22, 21), (21, 19)), (GRID, (11, 7, 35)), (GRID, (7, 5)), ((22, 21), (3, 21, 4)), ((462,), (462,)),
    ((462,), (462, 3)), ((22, 21), (21,)), (GRID, (7,)), ((462,), (2, 462, 3)), ((11, 3, 2, 7), (1, 3, 7, 9)),
    ((11, 3, 2, 7), (3, 7, 9)),
):  # fmt: skip
    for flipped in range(1 + (len(second) > 1)):
        stored = (*second[:-2], second[-1], second[-2]) if flipped else second
        ranked(first, constant("b", stored), f"MatMul x,b> 0={flipped}")
case(
    "attention",
    conv(11, 24), "Reshape 0=42 1=12 2=2", "Slice t1>q,k,v -23300=3,3,3,6 1=1", "Permute q> 0=1", "MatMul t3,k>",
    "Softmax 0=2 1=1", "MatMul v,t5> 0=1", "Reshape 0=7 1=6 2=12", conv(12, 5),
)  # fmt: skip

PRIORS = "-23300=2,2.0,3.0 -23301=2,4.0,5.0 -23302=2,2.0,3.0 13=0.5"
for keys in ("9=-233 10=-233", "9=30 10=20 7=0 8=1 3=0.3", "9=-233 10=-233 11=3.0 12=2.0", "9=-233 10=-233 14=1 15=1"):
    case(f"priors {keys}", "Pooling 1=2 2=2", f"PriorBox t0,in> {PRIORS} {keys}")
forms("PriorBox", "-23300=2,0.2,0.3 -23302=3,1.0,2.0,0.5 9=-233 10=-233 13=0.5")

case("fused batch norm", conv(11, 9, 3), "BatchNorm 0=9 1=1e-5", "Scale 0=9 1=1", "Dropout 0=0.5", "HardSwish")
case("batch norm after an activation", conv(11, 9, 3, "9=1"), "BatchNorm 0=9")
case("fused padding", "Padding 0=1 1=2 2=0 3=1", conv(11, 9, 3, "4=1 3=2"))
case("padding that is not zero", "Padding 0=1 1=2 5=1.0", conv(11, 9, 3))
case("fused gate sigmoid", conv(11, 9), "Sigmoid", "BinaryOp t0,t1> 0=2")
case("fused gate hard", conv(11, 9), "HardSigmoid", "BinaryOp t1,t0> 0=2")
case("fused residual then relu", conv(11, 11), "Eltwise in,t0> 0=1", "ReLU")
case("staged winograd with a residual", conv(16, 16, 3, "4=1"), "BinaryOp in,t0>", "ReLU", shape=(16, 18, 21))
case("fused constants", constant("a", (6, 7)), "UnaryOp 0=5", "Reshape 0=7 1=6 2=1", "BinaryOp in,t2>")
HALVES = conv(11, 10, wires="in>a"), conv(11, 10, wires="in>b"), "Concat a,b>", "ShuffleChannel 0=2"
case("fused shuffle into weights", *HALVES, conv(20, 5))
case("fused shuffle of halves", *HALVES, "Slice t3>c,d -23300=2,-233,-233")
case("addressed slices rejoined", conv(11, 10), "Slice t0>a,b -23300=2,4,6", conv(6, 3), "Concat a,b,t2>")
case("slices out of order", conv(11, 10), "Slice t0>a,b,c -23300=3,4,3,3", "Concat a,c,b,a,b>")
GRIDS = conv(11, 9, wires="in>a"), conv(11, 9, 3, wires="in>b")
case(
    "addressed rows of cells", *GRIDS, "Reshape a> 0=-1 1=9", "Reshape b> 0=-1 1=9", "Concat t2,t3> 0=1", "Permute 0=1"
)
case("addressed flattened cells", *GRIDS, "Permute a> 0=3", "Flatten", "Permute b> 0=3", "Flatten", "Concat t3,t5>")

for inputs, outputs, kernel in ((1, 3, 3), (3, 16, 3), (7, 9, 1), (16, 33, 1), (19, 18, 3), (10, 7, 5)):
    for keys in ("8=2", "8=102 9=1 3=2 4=1"):
        case(f"int8 {inputs} {outputs} {kernel} {keys}", conv(inputs, outputs, kernel, keys), shape=(inputs, 6, 7))
for form in (1, 2, 101, 102):
    for inputs, outputs, groups in ((11, 11, 11), (12, 8, 4)):
        line = conv(inputs, outputs, 3, f"4=1 8={form}", groups=groups)
        case(f"int8 groups {groups} {form}", line, conv(outputs, 5, 1, "8=2"), shape=(inputs, 6, 7))
case("int8 chain", conv(11, 13, 1, "8=102 9=1"), conv(13, 13, 3, "4=1 8=101", groups=13), conv(13, 7, 1, "8=2"))
case("int8 swish between", conv(11, 13, 1, "8=2"), "Swish", conv(13, 7, 3, "8=2"))
case("int8 two readers", conv(11, 13, 1, "8=102"), conv(13, 7, 1, "8=2"), conv(13, 13, 3, "8=1", "t0>", groups=13))
case("int8 residual", conv(11, 11, 3, "4=1 8=2"), "Eltwise t0,in> 0=1", "ReLU", conv(11, 4, 1, "8=2"))
case("int8 inner product", "InnerProduct 0=13 1=1 2=6006 8=2")

for half in (4, 8, 16, 19, 58):
    case(f"zip of two {half}", conv(11, half, wires="in>a"), conv(11, half, wires="in>b"), *HALVES[2:])
    case(f"zip of halves {half}", conv(11, 2 * half), "ShuffleChannel 0=2")
for shape in ((16, 4, 4), (17, 3, 13), (40, 7, 5)):
    case(f"transposed {shape[0]}", conv(11, shape[0]), "Permute 0=3", conv(shape[1], 5), shape=(11, *shape[1:]))
    for function in (0, 4, 5):
        reduction = f"Reduction 0={function} 1=0 -23303=1,0 5=1"
        case(f"reduced channels {shape[0]} {function}", conv(11, shape[0]), reduction, shape=(11, *shape[1:]))
