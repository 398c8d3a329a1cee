"""Moves weights between two files of one network, whatever their layers' names and order."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from sightd.graph import ops
from sightd.graph.arrays import arrays_of
from sightd.graph.model import Graph, Node, SizedGraph
from sightd.graph.passes import tidy
from sightd.graph.shapes import size_step, with_size
from sightd.graph.symbolic import AnyOp

_SUM = ops.Binary("add")
# This side is large enough for every kernel, even in a graph whose size step is 1.
_SAFE_SIDE = 256


def transplant_weights(donor: Graph, recipient: Graph) -> Graph:
    """Returns `recipient`, with each convolution's weights taken from the one at the same position in `donor`."""
    for node in (*donor.unsized.nodes, *recipient.unsized.nodes):
        if (not isinstance(node.op, ops.Conv) or node.op.quantization) and any(arrays_of(node.op)):
            raise node.error("has weights, but only those of float convolutions can be moved to another graph")
    numbering: dict[Hashable, int] = {}
    across, down = (math.lcm(8 * step, _SAFE_SIDE) for step in size_step(donor))
    size = donor.declared_size or (across, down)
    offered = _positions(tidy(with_size(donor, size)), numbering)
    wanted = _positions(tidy(with_size(recipient, size)), numbering)

    sources: dict[int, ops.Conv] = {}
    for node, op, upstream, downstream in wanted:
        matches = [entry for entry in offered if entry[2] == upstream]
        if len(matches) > 1:
            matches = [entry for entry in matches if entry[3] == downstream]
        if not matches:
            raise node.error("no layer of the other graph has its shape and inputs: these are different networks")
        if len(matches) > 1:
            names = " and ".join(entry[0].name for entry in matches)
            raise node.error(f"{names} are built alike, so the structure does not tell which is meant")
        if op.bias is None and matches[0][1].bias is not None:
            raise node.error("has no bias, but the weights come with one")
        offered = [entry for entry in offered if entry is not matches[0]]
        sources[id(op.weights)] = matches[0][1]
    if offered:
        raise offered[0][0].error("has no counterpart in the other graph: these are different networks")

    nodes = list(recipient.unsized.nodes)
    for index, node in enumerate(nodes):
        if isinstance(node.op, ops.Conv):
            if (source := sources.get(id(node.op.weights))) is None:
                raise node.error("feeds no output, so it has no counterpart in the other graph")
            # The recipient's own file says whether a bias is stored.
            bias = node.op.bias and (source.bias or ops.Weights.of(np.zeros(source.out_channels, np.float32)))
            nodes[index] = replace(node, op=replace(node.op, weights=source.weights, bias=bias))
    return replace(recipient.unsized, nodes=tuple(nodes))


def _signature(op: ops.Op) -> Hashable:
    """Returns the properties of an operator that every converter writes alike."""
    match op:
        case ops.Conv():
            return "conv", op.weights.shape, op.window, op.groups, _signature(op.activation or ops.Identity())
        case ops.MaxPool():
            # Padding that no window reaches differs between converters.
            return "pool", op.window.kernel, op.window.stride, op.window.padding.top, op.window.padding.left
        case ops.Leaky():
            return "leaky", round(op.slope, 5)
        case ops.Take() | ops.Resample():
            return type(op).__name__, op.axis, op.indices.tobytes()
        case ops.Constant(values):
            return "constant", values.shape
        case _:
            return op


def _positions(graph: SizedGraph, numbering: dict[Hashable, int]) -> list[tuple[Node[AnyOp], ops.Conv, int, int]]:
    """Returns each convolution, with one id for everything upstream of it and one for everything downstream."""

    def number(*description: Hashable) -> int:
        return numbering.setdefault(description, len(numbering))

    upstream = {graph.input: number("input")}
    for node in graph.nodes:
        inputs = [upstream[name] for name in node.inputs]
        upstream[node.output] = number(_signature(node.op), *(sorted(inputs) if node.op == _SUM else inputs))

    readers: dict[str, list[int]] = defaultdict(list)
    downstream = {}
    for node in reversed(graph.nodes):
        downstream[node.output] = number("read by", *sorted(readers[node.output]))
        for position, name in enumerate(node.inputs):
            if isinstance(node.op, ops.Permute | ops.Identity):
                readers[name] += readers[node.output]
            else:
                role = 0 if node.op == _SUM else position
                readers[name].append(number(upstream[node.output], role, downstream[node.output]))
    return [(node, op, upstream[node.output], downstream[node.output]) for node, op in graph.convolutions()]
