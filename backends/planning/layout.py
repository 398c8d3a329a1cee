"""Decides where each computed tensor is stored. The parts of a concatenation are written directly into it."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sightd.backends.planning.views import Order, TensorView, with_innermost
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

Addressing = ops.Identity | ops.Permute | ops.Slice | ops.Reshape


def addressed(op: Addressing, source: TensorView) -> TensorView | None:
    """Returns the operator's result as a view of its source, or None for a reshape that needs a copy."""
    match op:
        case ops.Permute(axes):
            return source.permuted(axes)
        case ops.Slice(axis, start, stop):
            return source.sliced(axis, start, stop - start)
        case ops.Reshape(shape):
            return source.reshaped(shape)
    return source


def reshape_by_copy(source: TensorView, shape: Shape) -> tuple[TensorView, TensorView]:
    """Returns a new tensor of this shape, and a view of it in the source's shape to copy into."""
    for order in (None, range(len(shape))):
        if as_source := (result := source.new_like(shape, order)).reshaped(source.shape):
            return result, as_source
    raise AssertionError("C's order takes any shape")


def parts(op: ops.Concat | ops.Pad, whole: TensorView, shapes: Sequence[Shape]) -> Iterator[TensorView]:
    """Yields the region of the output that each input fills."""
    if isinstance(op, ops.Pad):
        for axis, (before, _) in enumerate(op.amounts):
            whole = whole.sliced(axis, before, shapes[0][axis])
        yield whole
        return
    start = 0
    for shape in shapes:
        yield whole.sliced(op.axis, start, shape[op.axis])
        start += shape[op.axis]


def borders(op: ops.Pad, whole: TensorView) -> Iterator[TensorView]:
    for axis, (before, after) in enumerate(op.amounts):
        side = whole.shape[axis]
        yield from (
            whole.sliced(axis, start, length) for start, length in ((0, before), (side - after, after)) if length
        )
        whole = whole.sliced(axis, before, side - before - after)


def upsampling_views(op: ops.Upsample, source: TensorView, output: TensorView) -> tuple[TensorView, TensorView]:
    """Returns both tensors with extra axes, so that a broadcasting copy repeats each pixel."""
    channels, height, width = source.shape
    pixels = source.reshaped((channels, height, 1, width, 1))
    blocks = output.reshaped((channels, height, op.factor[0], width, op.factor[1]))
    assert pixels and blocks, "splitting an axis moves nothing"  # noqa: PT018
    return pixels, blocks


def plan_placement(graph: SizedGraph, value_bytes: Callable[[str], int]) -> dict[str, TensorView]:
    """Places the input, and the result of every operator that is not addressing or a constant."""
    views = {graph.input: TensorView.new(graph.shapes[graph.input], value_bytes=value_bytes(graph.input))}
    writers: dict[str, Node[ops.Op]] = {}
    for node in graph.nodes:
        op, shape, inputs = node.op, graph.shapes[node.output], [views[name] for name in node.inputs]
        if isinstance(op, Addressing):
            view = addressed(op, inputs[0])
        else:
            view = TensorView.new(shape, _order_for(op, inputs, len(shape)), value_bytes=value_bytes(node.output))
        views[node.output] = view or reshape_by_copy(inputs[0], shape)[0]
        if view:
            writers[node.output] = node

    placement = {
        name: views[name] for name, node in writers.items() if not isinstance(node.op, Addressing | ops.Constant)
    }
    moved: set[str] = set()
    # Go backwards, so that a concatenation is placed before its parts are.
    for node in reversed(graph.nodes):
        if isinstance(node.op, ops.Concat | ops.Pad):
            places = parts(node.op, placement[node.output], [graph.shapes[name] for name in node.inputs])
            for name, place in (_traced(*pair, writers, graph) for pair in zip(node.inputs, places, strict=True)):
                if (
                    place
                    and name in placement
                    and name not in moved
                    and _suits(writers[name].op, place, placement[name])
                ):
                    placement[name] = place
                    moved.add(name)
    return {graph.input: views[graph.input], **placement}


def _order_for(op: ops.Op, inputs: Sequence[TensorView], rank: int) -> Order | None:
    """Keeps the order of the largest input, so that input and output are traversed in step."""
    if isinstance(op, ops.Conv | ops.MaxPool | ops.Upsample | ops.Constant):
        return None
    if isinstance(op, ops.MatMul):
        return range(rank)
    if isinstance(op, ops.Gather):
        return inputs[0].order
    order = max(inputs, key=lambda view: math.prod(view.shape)).order
    if isinstance(op, ops.Softmax) or (isinstance(op, ops.Take) and len(inputs) > 1):
        order = with_innermost(order, op.axis)
    return order


def _traced(
    name: str, place: TensorView | None, writers: dict[str, Node[ops.Op]], graph: SizedGraph
) -> tuple[str, TensorView | None]:
    """Follows a region back through permutations and reshapes, to the tensor that is computed."""
    while place and (node := writers.get(name)) and isinstance(node.op, ops.Permute | ops.Reshape):
        name = node.inputs[0]
        if isinstance(node.op, ops.Permute):
            place = place.permuted(np.argsort(node.op.axes).tolist())
        else:
            place = place.reshaped(graph.shapes[name])
    return name, place


def _suits(op: ops.Op, place: TensorView, own: TensorView) -> bool:
    if isinstance(op, ops.Conv | ops.MaxPool):
        return place.pixel_stride is not None
    return place.unit_axis == own.unit_axis
