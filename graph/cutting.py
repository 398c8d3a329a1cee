"""Cuts a graph at some of its tensors, and frees what is left of the size that it was exported for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from sightd.core.errors import ModelError
from sightd.core.records import Shape, Size
from sightd.graph import ops
from sightd.graph.composites.indexing import DynamicReshape, Side
from sightd.graph.model import Graph, Node, SizedGraph
from sightd.graph.passes import drop_unused
from sightd.graph.shapes import with_size
from sightd.graph.symbolic import AnyOp

Growth = tuple[int, int]
"""The powers of the input's height and width to which the length of an axis is proportional."""

_FIXED, _ROWS, _COLUMNS, _CELLS = (0, 0), (1, 0), (0, 1), (1, 1)


class _SizeBoundError(Exception):
    """A node is right at one input size only."""


def cut_at(graph: Graph, outputs: tuple[str, ...], size: Size | None) -> Graph:
    """`size` is one that the graph runs at, for a graph that states none."""
    if outputs == graph.outputs:
        return graph
    graph = graph.with_outputs(outputs)
    graph = graph if graph.tracer else replace(graph, nodes=drop_unused(graph.nodes, graph.outputs))
    if graph.any_size or not (size := graph.declared_size or size):
        return graph
    try:
        sized = with_size(graph, size)
        growths = _growths(sized)
    except (ModelError, _SizeBoundError):
        return graph
    nodes = (_freed(node, sized, growths[node.output]) for node in sized.unsized.nodes)
    return replace(graph, nodes=tuple(nodes), tracer=None)


def _freed(node: Node[AnyOp], sized: SizedGraph, growths: Sequence[Growth]) -> Node[AnyOp]:
    """Exporters write the sides of a reshape as numbers, such as the 400 cells of an attention block."""
    is_stated = isinstance(node.op, ops.Reshape) or (isinstance(node.op, DynamicReshape) and node.op.fixed_shape)
    if not is_stated or set(growths) == {_FIXED}:
        return node
    sides: list[Side] = [
        partial(_grown, side, growth, sized.size)
        for side, growth in zip(sized.shapes[node.output], growths, strict=True)
    ]
    return replace(node, op=DynamicReshape(tuple(sides)), inputs=(node.inputs[0], sized.input))


def _grown(side: int, growth: Growth, made_for: Size, shapes: Sequence[Shape]) -> int:
    (down, across), (_, height, width) = growth, shapes[-1]
    return int(side * height**down * width**across // (made_for[1] ** down * made_for[0] ** across))


def _growths(graph: SizedGraph) -> dict[str, list[Growth]]:
    growths = {graph.input: [_FIXED, _ROWS, _COLUMNS]}
    for node in graph.nodes:
        op, shape = node.op, graph.shapes[node.output]
        inputs = [list(zip(graph.shapes[name], growths[name], strict=True)) for name in node.inputs]
        if isinstance(op, ops.Constant):
            result = [_FIXED] * len(shape)
        elif isinstance(op, ops.Permute):
            result = [inputs[0][axis][1] for axis in op.axes]
        elif isinstance(op, ops.Reshape):
            result = list(_reshaped(inputs[0], shape, graph.size))
        elif isinstance(op, ops.MatMul):
            (*left_batch, rows, depth), (*right_batch, other_depth, columns) = inputs
            _shared([depth, other_depth])
            result = [*map(_shared, zip(left_batch, right_batch, strict=True)), rows[1], columns[1]]
        else:
            result = list(map(_shared, zip(*inputs, strict=True)))
            picks = ops.Slice | ops.Take | ops.Resample | ops.Reduce | ops.TopK | ops.Gather
            if isinstance(op, picks) and result[op.axis] != _FIXED:
                raise _SizeBoundError
        growths[node.output] = result
    return growths


def _shared(axes: Sequence[tuple[int, Growth]]) -> Growth:
    """Axes that meet must grow alike, unless one broadcasts."""
    found = {growth for side, growth in axes if (side, growth) != (1, _FIXED)} or {_FIXED}
    if len(found) > 1:
        raise _SizeBoundError
    return found.pop()


def _reshaped(axes: Sequence[tuple[int, Growth]], shape: Shape, size: Size) -> Iterator[Growth]:
    """Matches the old axes with the new in the shortest runs that hold equally many values."""
    if any(side == 1 and growth != _FIXED for side, growth in axes):
        raise _SizeBoundError
    old, new = [axis for axis in axes if axis[0] > 1], list(shape)
    while new:
        taken, made = list[tuple[int, Growth]](), [new.pop(0)]
        while (count := math.prod(side for side, _ in taken)) != math.prod(made):
            if count < math.prod(made):
                taken.append(old.pop(0))
            else:
                made.append(new.pop(0))
        growth = sum(down for _, (down, _) in taken), sum(across for _, (_, across) in taken)
        if len(made) == 1 or growth == _FIXED:
            yield from [growth] * len(made)
        elif growth == _CELLS and len(made) == 2 and made[0] * size[0] == made[1] * size[1]:
            yield from (_ROWS, _COLUMNS)
        elif growth == _CELLS and len(taken) == 1:
            # YOLO12 splits the cells into a fixed number of areas.
            yield from (*[_FIXED] * (len(made) - 1), _CELLS)
        else:
            raise _SizeBoundError
