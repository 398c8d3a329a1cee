"""Runs rewrite rules over a graph, in one pass from input to outputs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

OpNode = Node[ops.Op]


class RewriteContext:
    """What a rule can see of the nodes before the one that it rewrites."""

    def __init__(self, graph: SizedGraph) -> None:
        self.shapes = graph.shapes
        self.writers: dict[str, OpNode] = {}
        self.uses: Counter[str] = graph.use_counts()

    def single_use_writer(self, name: str) -> OpNode | None:
        """Returns the node that writes a tensor, if the tensor is read only once."""
        return self.writers.get(name) if self.uses[name] == 1 else None

    def constant(self, name: str) -> ops.Weights | None:
        writer = self.writers.get(name)
        return writer.op.values if writer and isinstance(writer.op, ops.Constant) else None

    def fusable_conv(self, name: str) -> tuple[OpNode, ops.Conv] | None:
        """Returns the convolution that writes a tensor, if the tensor is read only once and is not quantized."""
        writer = self.single_use_writer(name)
        if writer and isinstance(writer.op, ops.Conv) and not writer.op.rounding:
            return writer, writer.op
        return None


Rule = Callable[[OpNode, RewriteContext], OpNode | None]
"""A rule may return a node that computes the same value. Nodes that are then unread are dropped."""


def rewrite(graph: SizedGraph, *rules: Rule) -> SizedGraph:
    context = RewriteContext(graph)
    for node in graph.nodes:
        for rule in rules:
            if better := rule(node, context):
                context.uses.update(better.inputs)
                _release(list(node.inputs), context)
                node = replace(better, output=node.output, needs_fp32=node.needs_fp32 or better.needs_fp32)
        context.writers[node.output] = node
    return replace(graph, nodes=tuple(context.writers.values()))


def _release(names: list[str], context: RewriteContext) -> None:
    while names:
        context.uses[name := names.pop()] -= 1
        if not context.uses[name] and name in context.writers:
            names += context.writers.pop(name).inputs
