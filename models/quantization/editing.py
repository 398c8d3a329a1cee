"""Builds a changed copy of a graph, a node at a time."""

from collections.abc import Iterable
from dataclasses import replace

from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.output_shapes import output_shape
from sightd.graph.passes import drop_unused


class GraphCopy:
    def __init__(self, graph: SizedGraph) -> None:
        self._graph, self._shapes = graph, dict(graph.shapes)
        self._nodes: dict[str, Node[ops.Op]] = {}

    def add(self, node: Node[ops.Op]) -> str:
        """A node whose result is there already is not added again."""
        if node.output not in self._nodes:
            self._shapes[node.output] = output_shape(node.op, [self._shapes[name] for name in node.inputs])
            self._nodes[node.output] = node
        return node.output

    def derive(self, op: ops.Op, tensor: str, suffix: str) -> str:
        return self.add(Node(tensor, op, (tensor,), f"{tensor} {suffix}"))

    def finish(self, outputs: Iterable[str]) -> SizedGraph:
        names = tuple(outputs)
        nodes = drop_unused(list(self._nodes.values()), names)
        return replace(self._graph, nodes=nodes, shapes=self._shapes, outputs=names)
