"""Decides which tensors are kept in 8 bits, and which of them share their levels."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.models.quantization.editing import GraphCopy
from sightd.models.quantization.rounding import levels_for

# A tensor that fills this much of a concatenation's range loses less by sharing its levels than by a second rounding.
_MIN_SHARED_RANGE = 0.7

Range = tuple[float, float]


@dataclass(frozen=True)
class Plan:
    """How to quantize a model, at any input size. Layers are named by their results."""

    levels: Mapping[str, ops.Quantized]
    layers: Mapping[str, ops.Conv]
    """The convolutions that sum in integers, with their new weights."""
    tables: Mapping[str, ops.Quantized]
    """The layers whose sums are rounded too, so that their activations can be looked up in a table."""

    def limited_to(self, layers: Collection[str], tables: Collection[str] = ()) -> "Plan":
        return Plan(
            self.levels, {name: self.layers[name] for name in layers}, {name: self.tables[name] for name in tables}
        )

    def apply(self, graph: SizedGraph) -> SizedGraph:
        readers, copy = integer_nodes(graph, self.layers), GraphCopy(graph)
        moved = {node.output for node in graph.nodes if node.output in readers and _moves(node)}
        rounded = only_read_by(graph, readers)
        for node in graph.nodes:
            if node.output in readers:
                inputs = (
                    name if name in moved else copy.derive(self.levels[name], name, "int8") for name in node.inputs
                )
                node = replace(node, inputs=tuple(inputs))
            if isinstance(node.op, ops.Conv) and (conv := self.layers.get(node.output)):
                conv = replace(conv, window=node.op.window)
                node = replace(node, op=conv)
                if conv.activation and node.output in self.tables and node.output in rounded:
                    sums = copy.add(replace(node, op=replace(conv, activation=None), output=f"{node.output} sum"))
                    node = replace(
                        node, op=conv.activation, inputs=(copy.derive(self.tables[node.output], sums, "int8"),)
                    )
            copy.add(node)
        return copy.finish(graph.outputs)


def integer_nodes(graph: SizedGraph, layers: Collection[str]) -> set[str]:
    """Returns the nodes that read 8 bits: the layers, and each sum or movement whose result only such nodes read."""
    chosen, needed_as_floats = set[str](), set(graph.outputs)
    constants = {node.output for node in graph.nodes if isinstance(node.op, ops.Constant)}
    for node in reversed(graph.nodes):
        shapes = {graph.shapes[name] for name in (*node.inputs, node.output)}
        can_be = _moves(node) or isinstance(node.op, ops.Concat) or (node.op == ops.Binary("add") and len(shapes) == 1)
        on_grids = all(len(shape) == 3 for shape in shapes) and constants.isdisjoint(node.inputs)
        if node.output in layers or (can_be and on_grids and node.output not in needed_as_floats):
            chosen.add(node.output)
        else:
            needed_as_floats.update(node.inputs)
    return chosen


def only_read_by(graph: SizedGraph, readers: Collection[str]) -> set[str]:
    others = {name for node in graph.nodes if node.output not in readers for name in node.inputs}
    return read_by(graph, readers).difference(others, graph.outputs)


def read_by(graph: SizedGraph, readers: Collection[str]) -> set[str]:
    return {name for node in graph.nodes if node.output in readers for name in node.inputs}


def _moves(node: Node[ops.Op]) -> bool:
    """Whether its result lies on its input's levels."""
    is_padding = isinstance(node.op, ops.Pad) and node.op.value == 0
    return is_padding or isinstance(node.op, ops.Slice | ops.Take | ops.Upsample | ops.MaxPool)


@dataclass
class _Group:
    """Tensors that share their levels."""

    members: list[str]
    low: float
    high: float
    narrowest: float


def shared_levels(graph: SizedGraph, readers: Collection[str], ranges: Mapping[str, Range]) -> dict[str, ops.Quantized]:
    groups = {name: _Group([name], low, high, high - low) for name, (low, high) in ranges.items()}
    uses = graph.use_counts()
    for node in graph.nodes:
        if node.output not in readers or not (_moves(node) or isinstance(node.op, ops.Concat)):
            continue
        for name in node.inputs:
            part, whole = groups[name], groups[node.output]
            low, high = min(part.low, whole.low), max(part.high, whole.high)
            if _moves(node):
                narrowest = part.narrowest
            elif uses[name] == len(part.members) == 1:
                narrowest = whole.narrowest
            elif (narrowest := min(part.narrowest, whole.narrowest)) < _MIN_SHARED_RANGE * (high - low):
                continue
            joined = _Group(list({*part.members, *whole.members}), low, high, narrowest)
            groups.update(dict.fromkeys(joined.members, joined))
    return {name: levels_for(group.low, group.high) for name, group in groups.items()}
