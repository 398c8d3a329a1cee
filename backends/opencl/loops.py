"""Launches of the kernels that loop over tensors of any layout. Each function takes the output last."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightd.backends.opencl import packing
from sightd.backends.opencl.launch import Launch, Sizes, activation_of, group_for, literal, types_of
from sightd.backends.planning.layout import upsampling_views
from sightd.backends.planning.views import TensorView
from sightd.graph import ops
from sightd.graph.output_shapes import with_side

_AXES = 6
_GROUP_ITEMS = 128
# One work-item reduces a whole axis, so a longer one is reduced in two rounds.
_MAX_FOLD = 64

# Functions that are not listed have the same name in OpenCL.
_MATH: dict[ops.MathFunction, str] = {
    "abs": "fabs(x)",
    "neg": "-x",
    "square": "x * x",
    "reciprocal": "quotient(1.0f, x)",
    "round": "rint(x)",
    "sign": "x != x ? x : sign(x)",
}
_BINARY: dict[ops.BinaryFunction, str] = {
    "add": "x + y",
    "mul": "x * y",
    "max": "larger(x, y)",
    "min": "smaller(x, y)",
    "sub": "x - y",
    "div": "quotient(x, y)",
    "prelu": "x < 0.0f ? x * y : x",
    "floordiv": "floor(quotient(x, y))",
    "greater": "x > y ? (floats)(1.0f) : (floats)(0.0f)",
    "equal": "x == y ? (floats)(1.0f) : (floats)(0.0f)",
}


class _Loop(NamedTuple):
    side: int
    strides: tuple[int, ...]
    """The strides of the output, the two inputs and the table."""


def _loops(operands: Sequence[TensorView | None], shape: Sequence[int]) -> list[_Loop]:
    """Puts the output's innermost axis first and the input's next, so that a work-group is compact in both."""
    axes = [
        _Loop(side, tuple(operand.strides[axis] if operand else 0 for operand in operands))
        for axis, side in enumerate(shape)
        if side > 1
    ]
    loops: list[_Loop] = []
    for loop in sorted(axes, key=lambda loop: loop.strides):
        if loops and loop.strides == tuple(loops[-1].side * stride for stride in loops[-1].strides):
            loops[-1] = _Loop(loops[-1].side * loop.side, loops[-1].strides)
        else:
            loops.append(loop)
    loops[1:] = sorted(loops[1:], key=lambda loop: (loop.strides[1] != 1, -loop.side))
    return loops + [_Loop(1, (0,) * len(operands))] * (_AXES - len(loops))


def _can_vectorize(
    loops: Sequence[_Loop], operands: Sequence[TensorView | None], along: Sequence[int], broadcast: bool
) -> bool:
    """Says whether four values can be loaded at once.

    `broadcast` says that the kernel can repeat one over the lanes.
    """
    if loops[0].side % 4 or loops[0].strides[3]:
        return False
    for index, view in enumerate(operands[:3]):
        if view and not (broadcast and index and loops[0].strides[index] == 0):
            steps = view.offset, along[index], *(loop.strides[index] for loop in loops[1:])
            if loops[0].strides[index] != 1 or any(step % 4 for step in steps):
                return False
    return True


def _loop_launch(
    kernel: str,
    output: TensorView,
    inputs: Sequence[TensorView],
    function: str = "",
    *,
    table: TensorView | None = None,
    depth: int = 1,
    along: tuple[int, int, int] = (0, 0, 0),
) -> Launch:
    """`along` has the strides of the output and each input on the axis that a work-item loops over."""
    operands = output, inputs[0], inputs[1] if len(inputs) > 1 else None, table
    loops = _loops(operands, output.shape)
    is_scalar = kernel in ("gather", "top_k")
    lanes = 4 if not is_scalar and _can_vectorize(loops, operands, along, kernel in ("map", "fold")) else 1
    sides, strides = tuple(loop.side for loop in loops), zip(*(loop.strides for loop in loops), strict=True)
    sizes: Sizes = {
        "sides": sides,
        **dict(zip(("output", "first", "second", "table"), strides, strict=True)),
        "depth": depth,
        "along": along,
    }
    defines = {**types_of(inputs[0], output, lanes), "FUNCTION": f"({function})", "INPUTS": len(inputs)}
    items = sides[0] // lanes, sides[1], math.prod(sides[2:])
    group = group_for(items[0], _GROUP_ITEMS // min(8, 1 << (sides[1].bit_length() - 1)), _GROUP_ITEMS)
    return Launch(kernel, defines, sizes, operands, items, group)


def activate(op: ops.Activation | None, source: TensorView, output: TensorView) -> Launch:
    return _loop_launch("map", output, [source], activation_of(op))


def copy(source: TensorView, output: TensorView) -> Launch:
    """Copies a tensor, and converts between fp32 and fp16 if the types differ."""
    return activate(None, source, output)


def with_table(function: str, table: TensorView, sources: Sequence[TensorView], output: TensorView) -> Launch:
    return _loop_launch("map", output, sources, function, table=table)


def fill(value: float, output: TensorView) -> Launch:
    # Padding for a maximum is the lowest float, which must not count as an overflow of fp16.
    limit = float(np.finfo(f"f{max(2, output.buffer.value_bytes)}").max)
    value = math.copysign(limit, value) if abs(value) == float(np.finfo(np.float32).max) else value
    unread = packing.tensor(ops.Weights.of(np.zeros((1,) * len(output.shape), np.float32)), output.buffer.value_bytes)
    return _loop_launch("map", output, [unread], f"(floats)({literal(value)})")


def upsample(op: ops.Upsample, source: TensorView, output: TensorView) -> Launch:
    return copy(*upsampling_views(op, source, output))


def apply(op: ops.Math, source: TensorView, output: TensorView) -> Launch:
    return _loop_launch("map", output, [source], _MATH.get(op.function, f"{op.function}(x)"))


def binary(op: ops.Binary, first: TensorView, second: TensorView, output: TensorView) -> Launch:
    return _loop_launch("map", output, [first, second], _BINARY.get(op.function, f"{op.function}(x, y)"))


def reduce(op: ops.Reduce, source: TensorView, output: TensorView) -> Iterator[Launch]:
    depth, stride, function = source.shape[op.axis], source.strides[op.axis], _BINARY[op.function]
    parts = max(divisor for divisor in range(1, math.isqrt(depth) + 1) if depth % divisor == 0)
    if depth > _MAX_FOLD and parts > 1:
        partial = source.new_like(with_side(source.shape, op.axis, parts), source.order)
        yield _loop_launch("fold", partial, [source], function, depth=depth // parts, along=(0, parts * stride, 0))
        yield from reduce(op, partial, output)
    else:
        yield _loop_launch("fold", output, [source], function, depth=depth, along=(0, stride, 0))


def matmul(first: TensorView, second: TensorView, output: TensorView) -> Launch:
    rank = len(output.shape)
    inputs = first.sliced(rank - 1, 0, 1), second.sliced(rank - 2, 0, 1)
    along = 0, first.strides[-1], second.strides[-2]
    return _loop_launch("fold", output, inputs, _BINARY["add"], depth=first.shape[-1], along=along)


def softmax(op: ops.Softmax, source: TensorView, output: TensorView) -> Launch:
    along = output.strides[op.axis], source.strides[op.axis], 0
    return _loop_launch("softmax", output.sliced(op.axis, 0, 1), [source], depth=source.shape[op.axis], along=along)


def resample(op: ops.Resample, source: TensorView, output: TensorView) -> Launch:
    pairs = np.stack([op.indices, op.weights.view(np.int32)], axis=-1)
    table, along = packing.table(pairs, op.axis, len(output.shape)), (0, source.strides[op.axis], 0)
    return _loop_launch(
        "resample", output, [source.sliced(op.axis, 0, 1)], table=table, depth=pairs.shape[1], along=along
    )


def take(op: ops.Take, sources: Sequence[TensorView], output: TensorView) -> Launch:
    first, second = sources[0], sources[-1]
    return _loop_launch(
        "take",
        output,
        [first.sliced(op.axis, 0, 1), second.sliced(op.axis, 0, 1)],
        table=packing.table(op.indices, op.axis, len(output.shape)),
        depth=first.shape[op.axis],
        along=(0, first.strides[op.axis], second.strides[op.axis]),
    )


def gather(op: ops.Gather, source: TensorView, indices: TensorView, output: TensorView) -> Launch:
    inputs, along = [source.sliced(op.axis, 0, 1), indices], (0, source.strides[op.axis], 0)
    return _loop_launch("gather", output, inputs, depth=source.shape[op.axis], along=along)


def top_k(op: ops.TopK, source: TensorView, output: TensorView) -> Launch:
    """There is a work-item for each value of the source."""
    depth, along = source.shape[op.axis], (output.strides[op.axis], source.strides[op.axis], 0)
    rows = replace(output.sliced(op.axis, 0, 1), shape=source.shape)
    table = packing.table(np.arange(depth, dtype=np.int32), op.axis, len(source.shape))
    launch = _loop_launch("top_k", rows, [source.sliced(op.axis, 0, 1)], table=table, depth=depth, along=along)
    return replace(launch, defines={**launch.defines, "COUNT": op.count})
