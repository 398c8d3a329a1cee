"""Rewrites that give operators further inputs or duties, for a backend that asks for them."""

from dataclasses import replace

from sightd.graph import ops
from sightd.graph.model import SizedGraph
from sightd.graph.passes import fuse_activation
from sightd.graph.rewriting import Earlier, OpNode, rewrite


def fuse(graph: SizedGraph) -> SizedGraph:
    return rewrite(graph, fuse_residual, fuse_activation, fuse_quantize, fuse_concat)


def fuse_residual(node: OpNode, earlier: Earlier) -> OpNode | None:
    """Folds a sum of two into the convolution that feeds it, which then runs in the sum's place."""
    if node.op == ops.Binary("add") and earlier.shapes[node.inputs[0]] == earlier.shapes[node.inputs[1]]:
        for own, other in (node.inputs, node.inputs[::-1]):
            if (found := earlier.open_conv(own)) and len(found[0].inputs) == 1:
                return replace(found[0], inputs=(*found[0].inputs, other))
    return None


def fuse_quantize(node: OpNode, earlier: Earlier) -> OpNode | None:
    if isinstance(node.op, ops.Quantize) and (found := earlier.open_conv(node.inputs[0])):
        writer, conv = found
        if conv.quantization:
            return replace(
                writer, op=replace(conv, quantization=replace(conv.quantization, output_scale=node.op.scale))
            )
    return None


def fuse_concat(node: OpNode, earlier: Earlier) -> OpNode | None:
    """A shuffle of two joined halves reads the halves where they are."""
    if isinstance(node.op, ops.Take) and (writer := earlier.private(node.inputs[0])):
        return (
            replace(node, inputs=writer.inputs)
            if (writer.op, len(writer.inputs)) == (ops.Concat(node.op.axis), 2)
            else None
        )
    return None
