"""The features of a graph's first and last layers that tell what kind of detector it is."""

import math
from dataclasses import dataclass

from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.plugins.protocols import Blob


@dataclass(frozen=True)
class GraphFeatures:
    """A graph's features. Its tail is the last convolution on each path to an output, and all that follows it."""

    graph: SizedGraph
    blobs: list[Blob]
    stem_channels: int
    """How many channels the first convolution reads."""
    has_swish: bool
    has_elan: bool
    """Whether it joins four or more convolutions' results at once, as YOLOv7's blocks do and older YOLOs' do not."""
    tail_widths: frozenset[int]
    """How many channels each convolution of the tail writes."""
    sigmoid_widths: frozenset[int]
    """The first side of each tensor of the tail that comes out of a sigmoid."""
    has_softmax: bool
    decodes_boxes: bool
    """Whether the tail decodes boxes into one matrix, using a constant table of cell positions."""


def output_blobs(graph: SizedGraph) -> list[Blob]:
    return [Blob(name, graph.shapes[name], graph.channel_axis(name)) for name in graph.outputs]


def features_of(graph: SizedGraph) -> GraphFeatures:
    convolutions = {node.output: op for node, op in graph.convolutions()}
    tail, wanted = [], set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.output in wanted:
            tail.append(node)
            wanted.update(() if node.output in convolutions else node.inputs)
    constants = [graph.shapes[node.output] for node in tail if isinstance(node.op, ops.Constant)]
    is_matrix = [len(graph.shapes[name]) for name in graph.outputs] == [2]
    return GraphFeatures(
        graph=graph,
        blobs=output_blobs(graph),
        stem_channels=next((op.in_channels for op in convolutions.values()), graph.channels),
        has_swish=any(_applies(node, ops.Swish) for node in graph.nodes),
        has_elan=_has_elan(graph),
        tail_widths=frozenset(convolutions[node.output].out_channels for node in tail if node.output in convolutions),
        sigmoid_widths=frozenset(graph.shapes[node.output][0] for node in tail if _applies(node, ops.Sigmoid)),
        has_softmax=any(_applies(node, ops.Softmax) for node in tail),
        decodes_boxes=is_matrix and any(math.prod(shape) > max(shape) for shape in constants),
    )


def _has_elan(graph: SizedGraph) -> bool:
    convolved: set[str] = set()
    for node in graph.nodes:
        is_activation = isinstance(node.op, ops.Leaky | ops.Swish) and node.inputs[0] in convolved
        if isinstance(node.op, ops.Conv) or is_activation:
            convolved.add(node.output)
        elif isinstance(node.op, ops.Concat) and len(node.inputs) >= 4 and convolved.issuperset(node.inputs):
            return True
    return False


def _applies(node: Node[ops.Op], kind: type) -> bool:
    return isinstance(node.op.activation if isinstance(node.op, ops.Conv) else node.op, kind)
