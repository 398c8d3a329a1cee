"""Optional rewrites that fuse an operator into its neighbour, for backends that support them."""

from dataclasses import replace

from sightd.graph import ops
from sightd.graph.model import SizedGraph
from sightd.graph.passes import fuse_activation
from sightd.graph.rewriting import OpNode, RewriteContext, rewrite


def fuse(graph: SizedGraph) -> SizedGraph:
    return rewrite(graph, fuse_residual, fuse_activation, fuse_concat)


def fuse_residual(node: OpNode, context: RewriteContext) -> OpNode | None:
    """Fuses a sum of two tensors into the convolution that feeds it, which then runs in the sum's place."""
    if node.op == ops.Binary("add") and context.shapes[node.inputs[0]] == context.shapes[node.inputs[1]]:
        for own, other in (node.inputs, node.inputs[::-1]):
            if (found := context.fusable_conv(own)) and len(found[0].inputs) == 1 and _is_float(found[1]):
                return replace(found[0], inputs=(*found[0].inputs, other))
    return None


def _is_float(conv: ops.Conv) -> bool:
    return not conv.is_integer and not isinstance(conv.activation, ops.Quantized)


def fuse_concat(node: OpNode, context: RewriteContext) -> OpNode | None:
    """Lets a shuffle of two concatenated tensors read both directly."""
    if isinstance(node.op, ops.Take) and (writer := context.single_use_writer(node.inputs[0])):
        return (
            replace(node, inputs=writer.inputs)
            if (writer.op, len(writer.inputs)) == (ops.Concat(node.op.axis), 2)
            else None
        )
    return None
