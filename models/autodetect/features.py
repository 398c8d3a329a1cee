"""The features of a graph's first and last layers that tell what kind of detector it is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.passes import drop_unused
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
    probabilities: Mapping[str, Node[ops.Op]]
    """The tensors of the tail that hold what a sigmoid or a softmax gave, each with that node."""
    decodes_boxes: bool
    """Whether the tail decodes boxes into one matrix, using a constant table of cell positions."""
    has_attention: bool
    picks_queries: bool
    """Whether it picks its best cells before a convolution, as DETRs do for their decoders."""
    ranked_classes: int | None
    """Where the tail ranks all pairs of a box and a class, how many classes there are, or 0 if that is unclear."""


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
    trunk = {node.output for node in drop_unused(graph.nodes, convolutions)}
    rankings = [node for node in tail if isinstance(node.op, ops.TopK) and node.output not in trunk]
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
        probabilities=_probabilities(tail[::-1]),
        decodes_boxes=is_matrix and any(math.prod(shape) > max(shape) for shape in constants),
        has_attention=any(isinstance(node.op, ops.MatMul) for node in graph.nodes),
        picks_queries=any(isinstance(node.op, ops.TopK) and node.output in trunk for node in graph.nodes),
        ranked_classes=_ranked_classes(rankings[0], tail, graph) if rankings else None,
    )


def _probabilities(nodes: list[Node[ops.Op]]) -> dict[str, Node[ops.Op]]:
    sources: dict[str, Node[ops.Op]] = {}
    for node in nodes:
        if _applies(node, ops.Sigmoid) or _applies(node, ops.Softmax):
            sources[node.output] = node
        elif isinstance(node.op, ops.Movement | ops.Gather | ops.Quantized) and sources.keys() & node.inputs[:1]:
            sources[node.output] = sources[node.inputs[0]]
    return sources


def _ranked_classes(ranking: Node[ops.Op], tail: list[Node[ops.Op]], graph: SizedGraph) -> int:
    """Goes back from the ranked vector to the matrix of (boxes, classes) that it was flattened from."""
    name = ranking.inputs[0]
    for node in tail:
        if node.output == name and len(graph.shapes[name]) == 1 and node.inputs:
            name = node.inputs[0]
    shape = graph.shapes[name]
    return shape[1] if len(shape) == 2 and math.prod(shape) == math.prod(graph.shapes[ranking.inputs[0]]) else 0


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
