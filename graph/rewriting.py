"""Runs rewrite rules over a graph, in one pass from input to outputs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

OpNode = Node[ops.Op]


class Earlier:
    """What a rule may know of the nodes before the one that it is offered."""

    def __init__(self, graph: SizedGraph) -> None:
        self.shapes = graph.shapes
        self.writers: dict[str, OpNode] = {}
        self.uses: Counter[str] = graph.use_counts()

    def private(self, name: str) -> OpNode | None:
        """The node that writes a tensor, if the tensor is read only once."""
        return self.writers.get(name) if self.uses[name] == 1 else None

    def constant(self, name: str) -> ops.Weights | None:
        writer = self.writers.get(name)
        return writer.op.values if writer and isinstance(writer.op, ops.Constant) else None

    def open_conv(self, name: str) -> tuple[OpNode, ops.Conv] | None:
        """The convolution that writes a tensor for one reader, and leaves it as floats."""
        writer = self.private(name)
        if writer and isinstance(writer.op, ops.Conv) and not writer.op.output_scale:
            return writer, writer.op
        return None


Rule = Callable[[OpNode, Earlier], OpNode | None]
"""May give a node that computes the same value. Whatever is then unread is dropped."""


def rewrite(graph: SizedGraph, *rules: Rule) -> SizedGraph:
    earlier = Earlier(graph)
    for node in graph.nodes:
        for rule in rules:
            if better := rule(node, earlier):
                earlier.uses.update(better.inputs)
                _release(list(node.inputs), earlier)
                node = replace(better, output=node.output, needs_fp32=node.needs_fp32 or better.needs_fp32)
        earlier.writers[node.output] = node
    return replace(graph, nodes=tuple(earlier.writers.values()))


def _release(names: list[str], earlier: Earlier) -> None:
    while names:
        earlier.uses[name := names.pop()] -= 1
        if not earlier.uses[name] and name in earlier.writers:
            names += earlier.writers.pop(name).inputs
