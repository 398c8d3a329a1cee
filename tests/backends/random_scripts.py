"""Random graphs of every float layer type. A layer is drawn blindly, and kept if its shapes work out."""

import math
import random

import sightd
from tests.support.engine.scripts import Script, conv, shape_keys

_MAX_VALUES = 20_000
# None of these can leave a tensor all zeros, which would prove nothing.
_POINTWISE = (
    "ReLU 0=0.2", "Swish", "Mish", "Sigmoid", "TanH", "HardSwish", "HardSigmoid", "Clip 0=-0.4 1=0.7", "Dropout 0=0.8",
    "Noop", "UnaryOp 0=0", "UnaryOp 0=10", "BinaryOp 0=7 1=1 2=0.3", "BinaryOp 0=2 1=1 2=1.7", "PReLU 0=1", "Flatten",
)  # fmt: skip
_FUSED = ("", "", "9=2 -23310=1,0.1", "9=4", "9=5", "9=3 -23310=2,-0.5,0.9")


def random_script(seed):
    chance = random.Random(seed)
    script = Script((chance.choice([1, 3, 4, 8, 12, 16, 19]), chance.randint(1, 12), chance.randint(1, 12)))
    shapes, wanted = {"in": script.shape}, chance.randint(3, 12)
    while len(script.lines) < wanted:
        longer = Script(script.shape, *script.lines, *_draw(chance, shapes, f"n{len(script.lines)}"))
        try:
            sized = longer.seeded_graph().shapes
        except sightd.SightdError:
            continue
        if max(map(math.prod, sized.values())) <= _MAX_VALUES:
            script = longer
            shapes = {
                name: shape for name, shape in sized.items() if name == "in" or (name[0] == "n" and name.isalnum())
            }
    return script


def _draw(chance, shapes, made):
    pick, between = chance.choice, chance.randint
    source = pick(list(shapes)[-3:])
    shape, wires, other = shapes[source], f"{source}>{made}", pick(list(shapes))
    rank, channels = len(shape), shape[0]
    axis, kernel = between(-rank, rank - 1), pick([1, 2, 3, 3, 5])
    both = ",".join(chance.sample([source, other], 2))
    stretched = tuple(pick([1, side]) for side in shape)
    sliding = f"3={pick([1, 1, 2])} 4={between(0, kernel // 2)} {pick(_FUSED)}"
    groups = pick([divisor for divisor in range(1, channels + 1) if channels % divisor == 0])
    outputs = groups * between(1, 3) if groups > 1 else between(1, 20)
    kind, *keys = pick(_POINTWISE).split()

    choices = [
        [" ".join([kind, wires, *keys])],
        [f"BatchNorm {wires} 0={channels} 1=0.001"],
        [f"BinaryOp {both}>{made} 0={pick([0, 2, 4, 5])}"],
        [f"MemoryData >c{made} {shape_keys(stretched)}", f"BinaryOp {source},c{made}>{made} 0={pick([0, 1, 2, 3, 7])}"],
        [f"Eltwise {both}>{made} 0={between(0, 2)}"],
        [f"Concat {both}>{made} 0={axis}"],
        [f"Slice {source}>{made}a,{made} -23300=2,{pick([1, 4, -233])},-233 1={axis}"],
        [f"Crop {wires} -23309=1,{between(-2, 2)} -23310=1,{between(-1, 9)} -23311=1,{axis}"],
        [f"Permute {wires} 0={chance.randrange(math.factorial(rank))}"],
        [f"Reshape {wires} {shape_keys(_factored(chance, math.prod(shape)))}"],
        [f"Softmax {wires} 0={axis} 1=1"],
        [f"Reduction {wires} 0={pick([1, 2, 4, 5, 8, 10])} 1=0 -23303=1,{axis} 4={between(0, 1)} 5=1"],
        [f"InnerProduct {wires} 0={outputs} 1=1 2={outputs * math.prod(shape)} {pick(_FUSED)}"],
        [f"Padding {wires} 0={between(0, 2)} 1={between(0, 2)} 2={between(0, 2)} 3=1 4={between(0, 2)} 5=0.1"],
    ]
    if rank > 1:
        choices.append([f"MatMul {source},{source}>{made} 0=1"])
    if rank == 3:
        choices += [
            *[[conv(channels, pick([channels, between(1, 20)]), kernel, sliding, wires)]] * 5,
            *[[conv(channels, channels, kernel, sliding, wires, channels)]] * 2,
            [conv(channels, outputs, kernel, sliding, wires, groups)],
            [conv(channels, outputs, kernel, sliding, wires, groups, "Deconvolution")],
            [f"Pooling {wires} 0={between(0, 1)} 1={kernel} 2={between(1, 2)} 3={kernel // 3} 5=1 6={between(0, 1)}"],
            [f"Pooling {wires} 0={between(0, 1)} 4=1"],
            [f"Scale {wires} 0={channels} 1=1"],
            [f"PReLU {wires} 0={channels}"],
            [f"ShuffleChannel {wires} 0={groups} 1={between(0, 1)}"],
            [f"Reorg {wires} 0=2 1={between(0, 1)}"],
            [f"LRN {wires} 0={between(0, 1)} 1={kernel}"],
            [f"Padding {wires} 7={between(0, 4)} 8={between(0, 4)} 5=0.1"],
        ]
    # ncnn reads outside a grid that is smaller than its taps.
    if rank == 3 and min(shape[1:]) >= 4:
        choices.append([f"Interp {wires} 0={between(1, 3)} 1={pick([0.5, 1.5, 2.0])} 2={pick([0.75, 2.0])}"])
    return pick(choices)


def _factored(chance, count):
    sides = []
    for _ in range(chance.randint(0, 3)):
        sides.append(chance.choice([divisor for divisor in range(1, count + 1) if count % divisor == 0]))
        count //= sides[-1]
    return (*sides, count)
