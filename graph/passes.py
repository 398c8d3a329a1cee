"""Rewrites that keep a graph's outputs and their values."""

from dataclasses import replace
from typing import TypeVar

from sightd.graph import ops
from sightd.graph.model import Graph, Node, SizedGraph

G = TypeVar("G", bound=Graph)


def simplify(graph: G) -> G:
    return fuse_activations(bypass_identities(drop_unused(graph)))


def drop_unused(graph: G) -> G:
    needed = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if node.output in needed:
            needed.update(node.inputs)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))


def bypass_identities(graph: G) -> G:
    """Reads through every Identity. One stays only to give an output its name."""
    original: dict[str, str] = {}
    nodes = []
    for node in graph.nodes:
        node = replace(node, inputs=tuple(original.get(name, name) for name in node.inputs))
        if isinstance(node.op, ops.Identity):
            original[node.output] = node.inputs[0]
            if node.output not in graph.outputs:
                continue
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def fuse_activations(graph: G) -> G:
    uses = graph.use_counts()
    nodes: dict[str, Node] = {}
    for node in graph.nodes:
        source = nodes.get(node.inputs[0])
        if (
            isinstance(node.op, ops.Activation)
            and source is not None
            and isinstance(source.op, ops.Conv)
            and source.op.activation is None
            and len(source.inputs) == 1
            and uses[source.output] == 1
        ):
            del nodes[source.output]
            node = replace(source, op=replace(source.op, activation=node.op), output=node.output)
        nodes[node.output] = node
    return replace(graph, nodes=tuple(nodes.values()))


def fuse_residuals(graph: SizedGraph) -> SizedGraph:
    """Folds a sum of two into the convolution that feeds it, which then runs in the sum's place."""
    uses = graph.use_counts()
    nodes: dict[str, Node] = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.Add) and len(node.inputs) == 2:
            for own, other in (node.inputs, node.inputs[::-1]):
                source = nodes.get(own)
                if source and isinstance(source.op, ops.Conv) and len(source.inputs) == 1 and uses[own] == 1:
                    del nodes[own]
                    node = replace(source, inputs=(*source.inputs, other), output=node.output)
                    break
        nodes[node.output] = node
    return replace(graph, nodes=tuple(nodes.values()))
