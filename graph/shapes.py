"""Gives a graph its input size, and refuses a size or a graph whose shapes do not work out."""

import math
from dataclasses import fields, replace
from fractions import Fraction
from typing import assert_never

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.records import Shape, Size
from sightd.graph import ops
from sightd.graph.model import Graph, Node, SizedGraph

# The coarsest cells of a detector are at least this many pixels wide.
_PYRAMID_CELL = 32


def with_size(graph: Graph, size: Size) -> SizedGraph:
    width, height = size
    if min(size) < 1 or width * height > limits.MAX_INPUT_PIXELS:
        raise ModelError(f"the input size {width}x{height} must hold 1 to {limits.MAX_INPUT_PIXELS:,} pixels", "size")
    shapes: dict[str, Shape] = {graph.input: (graph.channels, height, width)}
    if math.prod(shapes[graph.input]) > limits.MAX_TENSOR_VALUES:
        raise ModelError(f"the input would hold more than the limit of {limits.MAX_TENSOR_VALUES:,} values")

    nodes = []
    for node in graph.nodes:
        inputs = [shapes[name] for name in node.inputs]
        if isinstance(node.op, ops.Conv | ops.MaxPool):
            node = replace(node, op=replace(node.op, window=_explicit(node.op.window, inputs[0])))
        try:
            shapes[node.output] = _checked(_output_shape(node, inputs))
        except _MisfitError as misfit:
            raise node.error(f"{misfit} at input size {width}x{height}{_size_hint(graph, size)}", "size") from None
        nodes.append(node)

    members = {field.name: getattr(graph, field.name) for field in fields(Graph)}
    sized = SizedGraph(**{**members, "nodes": tuple(nodes)}, shapes=shapes)
    comparisons = sum(
        math.prod((*shapes[node.output], *node.op.window.kernel)) for node in nodes if isinstance(node.op, ops.MaxPool)
    )
    if (operations := sized.operation_count() + comparisons) > limits.MAX_OPERATIONS:
        raise ModelError(
            f"at {width}x{height} a frame takes {operations:.1e} operations, "
            f"over the limit of {limits.MAX_OPERATIONS:.0e}; use a smaller size",
            "size",
        )
    _check_pyramid(sized)
    return sized


def size_step(graph: Graph) -> Size:
    """Sides that are multiples of this divide evenly through every stride."""
    downs, acrosses = zip(*_cell_sizes(graph).values(), strict=True)
    return math.lcm(*(cell.numerator for cell in acrosses)), math.lcm(*(cell.numerator for cell in downs))


def _cell_sizes(graph: Graph) -> dict[str, tuple[Fraction, Fraction]]:
    """How many input pixels one step down and across each tensor stands for."""
    cells = {graph.input: (Fraction(1), Fraction(1))}
    for node in graph.nodes:
        down, across = cells[node.inputs[0]]
        if isinstance(node.op, ops.Conv | ops.MaxPool):
            down, across = down * node.op.window.stride[0], across * node.op.window.stride[1]
        elif isinstance(node.op, ops.Upsample):
            down, across = down / node.op.factor[0], across / node.op.factor[1]
        cells[node.output] = down, across
    return cells


def _check_pyramid(graph: SizedGraph) -> None:
    """A detector's grids must tile its input.

    Padded strides round up, so just under a multiple (415 for 416) the shapes of a feature pyramid still
    meet. Its cells then stand for pixels that are not there, and every box comes out shifted.
    """
    cells = _cell_sizes(graph)
    coarse = {node.output: node.inputs[0] for node in graph.nodes if isinstance(node.op, ops.Upsample)}
    width, height = graph.size
    for node in graph.nodes:
        for name in (coarse[it] for it in node.inputs if it in coarse and isinstance(node.op, ops.Concat)):
            for side, count, cell in zip((height, width), graph.shapes[name][1:], cells[name], strict=True):
                if cell >= _PYRAMID_CELL and 0 < count * cell - side < cell:
                    raise node.error(
                        f"Concat cannot join {count} cells of {cell} pixels to a side of {side} "
                        f"at input size {width}x{height}{_size_hint(graph, graph.size)}",
                        "size",
                    )


class _MisfitError(Exception):
    pass


def _size_hint(graph: Graph, size: Size) -> str:
    across, down = size_step(graph)
    if max(across, down) > limits.MAX_PADDING or (size[0] % across == 0 and size[1] % down == 0):
        return ""
    width, height = max(1, round(size[0] / across)) * across, max(1, round(size[1] / down)) * down
    return f"; use sides that are multiples of {math.lcm(across, down)}, such as {width}x{height}"


def _show(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _checked(shape: Shape) -> Shape:
    if math.prod(shape) > limits.MAX_TENSOR_VALUES:
        raise _MisfitError(f"a tensor of {_show(shape)} is over the limit of {limits.MAX_TENSOR_VALUES:,} values")
    return shape


def _explicit(window: ops.Window, shape: Shape) -> ops.Window:
    pads: list[int] = []
    for axis, side in enumerate(shape[1:]):
        before, after = window.padding[2 * axis : 2 * axis + 2]
        extent, stride = window.extent[axis], window.stride[axis]
        if window.rounding == "ceil":
            after += -max(0, side + before + after - extent) % stride
        elif window.rounding != "floor":
            total = max(0, extent + (side - 1) // stride * stride - side)
            before = total // 2 if window.rounding == "same_upper" else total - total // 2
            after = total - before
        pads += before, after
    return replace(window, padding=ops.Padding(*pads), rounding="floor")


def _slide(window: ops.Window, shape: Shape) -> tuple[int, int]:
    channels, height, width = shape
    top, bottom, left, right = window.padding
    _, height, width = _checked((channels, height + top + bottom, width + left + right))
    if height < window.extent[0] or width < window.extent[1]:
        raise _MisfitError(f"its {_show(window.extent)} kernel is larger than its {_show(shape)} input")
    return (height - window.extent[0]) // window.stride[0] + 1, (width - window.extent[1]) // window.stride[1] + 1


def _output_shape(node: Node, inputs: list[Shape]) -> Shape:
    op, first = node.op, inputs[0]
    listed = " and ".join(map(_show, inputs))
    match op:
        case ops.Conv():
            if first[0] != op.in_channels:
                raise _MisfitError(f"its weights are for {op.in_channels} channels, but it reads {listed}")
            return (op.out_channels, *_slide(op.window, first))
        case ops.MaxPool():
            return (first[0], *_slide(op.window, first))
        case ops.Add():
            if any(shape != first for shape in inputs):
                raise _MisfitError(f"Add needs equal shapes, but gets {listed}")
            return first
        case ops.Concat():
            if any(shape[1:] != first[1:] for shape in inputs):
                raise _MisfitError(f"Concat cannot join {listed}")
            return (sum(shape[0] for shape in inputs), *first[1:])
        case ops.Upsample():
            return (first[0], first[1] * op.factor[0], first[2] * op.factor[1])
        case ops.Permute():
            return tuple(first[axis] for axis in op.axes)
        case ops.Identity() | ops.Leaky() | ops.Sigmoid():
            return first
        case _:
            assert_never(op)
