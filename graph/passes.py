"""Rewrites that keep a graph's outputs and their values, and that need no fused operator of a backend."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from sightd.core import limits
from sightd.core.records import Floats, Shape
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.rewriting import OpNode, RewriteContext, rewrite
from sightd.graph.symbolic import AnyOp

Kind = TypeVar("Kind", bound=AnyOp)

# Each fold reads through the one before it, so a long chain would exhaust Python's stack.
_MAX_FOLD_DEPTH = 32


def tidy(graph: SizedGraph) -> SizedGraph:
    """Drops unused nodes and identities, and fuses activations. No array is changed."""
    nodes = bypass_identities(drop_unused(graph.nodes, graph.outputs), graph.outputs)
    return rewrite(replace(graph, nodes=nodes), fuse_gate, fuse_activation)


def simplify(graph: SizedGraph) -> SizedGraph:
    """Tidies the graph, and folds padding, scales and shuffles into convolutions. It reads no weights."""
    return rewrite(tidy(graph), fuse_padding, fold_affine, fuse_activation, rejoin_slices, fold_shuffle)


def drop_unused(nodes: Sequence[Node[Kind]], outputs: Collection[str]) -> tuple[Node[Kind], ...]:
    needed = set(outputs)
    kept = []
    for node in reversed(nodes):
        if node.output in needed:
            needed.update(node.inputs)
            kept.append(node)
    return tuple(reversed(kept))


def bypass_identities(nodes: Sequence[Node[Kind]], outputs: Collection[str]) -> tuple[Node[Kind], ...]:
    """Removes every Identity, except those that give an output its name."""
    original: dict[str, str] = {}
    kept = []
    for node in nodes:
        if not original.keys().isdisjoint(node.inputs):
            node = replace(node, inputs=tuple(original.get(name, name) for name in node.inputs))
        if isinstance(node.op, ops.Identity):
            original[node.output] = node.inputs[0]
            if node.output not in outputs:
                continue
        kept.append(node)
    return tuple(kept)


def fold_constants(graph: SizedGraph, function_for: Callable[[ops.Op, Shape], Callable[..., Floats]]) -> SizedGraph:
    """Computes what does not depend on the input. Beyond a budget, the rest is left to run with each frame."""
    budget = limits.MAX_FOLDED_VALUES

    def fold(node: OpNode, context: RewriteContext) -> OpNode | None:
        nonlocal budget
        constants = [values for name in node.inputs if (values := context.constant(name))]
        size = math.prod(shape := context.shapes[node.output])
        if not constants or len(constants) < len(node.inputs) or size > budget:
            return None
        budget -= size
        with np.errstate(all="ignore"):
            folded = np.array(function_for(node.op, shape)(*(constant.read() for constant in constants)), np.float32)
        return replace(node, op=ops.Constant(ops.Weights.of(folded)), inputs=())

    return rewrite(graph, fold)


def fuse_gate(node: OpNode, context: RewriteContext) -> OpNode | None:
    """Some converters write a swish as x times its own sigmoid."""
    if node.op != ops.Binary("mul"):
        return None
    for x, other in (node.inputs, node.inputs[::-1]):
        if (gate := context.single_use_writer(other)) and gate.inputs == (x,):
            if isinstance(gate.op, ops.Sigmoid):
                return replace(node, op=ops.Swish(), inputs=(x,))
            if isinstance(gate.op, ops.HardSigmoid):
                return replace(node, op=ops.HardSwish(gate.op.slope, gate.op.offset), inputs=(x,))
    return None


def fuse_activation(node: OpNode, context: RewriteContext) -> OpNode | None:
    if isinstance(node.op, ops.Activation) and (found := context.fusable_conv(node.inputs[0])):
        writer, conv = found
        if conv.activation is None:
            return replace(writer, op=replace(conv, activation=node.op, residual_first=len(writer.inputs) > 1))
    return None


def fuse_padding(node: OpNode, context: RewriteContext) -> OpNode | None:
    if isinstance(conv := node.op, ops.Conv) and (writer := context.writers.get(node.inputs[0])):
        match writer.op:
            case ops.Pad(((0, 0), (top, bottom), (left, right)), 0):
                padding = ops.Padding(*map(sum, zip((top, bottom, left, right), conv.window.padding, strict=True)))
                return replace(
                    node, op=replace(conv, window=replace(conv.window, padding=padding)), inputs=writer.inputs
                )
    return None


def fold_affine(node: OpNode, context: RewriteContext) -> OpNode | None:
    """Folds a constant factor or term for each channel, such as a batch norm's, into a convolution's weights."""
    if node.op not in (ops.Binary("mul"), ops.Binary("add")):
        return None
    for x, other in (node.inputs, node.inputs[::-1]):
        found, values = context.fusable_conv(x), context.constant(other)
        if not found or not values or values.shape not in ((1, 1, 1), (found[1].out_channels, 1, 1)):
            continue
        writer, conv = found
        if conv.activation or conv.quantization or conv.weights.depth + (conv.bias or values).depth > _MAX_FOLD_DEPTH:
            continue
        return replace(writer, op=_scaled(conv, values) if node.op == ops.Binary("mul") else _shifted(conv, values))
    return None


def _scaled(conv: ops.Conv, factors: ops.Weights) -> ops.Conv:
    weights = conv.weights.changed(lambda values: values * factors.read()[..., None])
    return replace(
        conv, weights=weights, bias=conv.bias and conv.bias.changed(lambda bias: bias * factors.read().ravel())
    )


def _shifted(conv: ops.Conv, terms: ops.Weights) -> ops.Conv:
    bias = conv.bias or ops.Weights.of(np.zeros(conv.out_channels, np.float32))
    return replace(conv, bias=bias.changed(lambda values: values + terms.read().ravel()))


def rejoin_slices(node: OpNode, context: RewriteContext) -> OpNode | None:
    """Replaces all the slices of a tensor, where a concatenation takes them in order, with the tensor itself."""
    if not isinstance(node.op, ops.Concat):
        return None
    inputs: list[str] = []
    whole, reached, since = "", 0, 0
    for name in node.inputs:
        writer = context.writers.get(name)
        inputs.append(name)
        if not (writer and isinstance(part := writer.op, ops.Slice) and part.axis == node.op.axis):
            whole = ""
            continue
        if part.start == 0:
            whole, since = writer.inputs[0], len(inputs) - 1
        elif (writer.inputs[0], part.start) != (whole, reached):
            whole = ""
        reached = part.stop
        if whole and reached == context.shapes[whole][part.axis]:
            inputs[since:] = [whole]
    return replace(node, inputs=tuple(inputs)) if len(inputs) < len(node.inputs) else None


def fold_shuffle(node: OpNode, context: RewriteContext) -> OpNode | None:
    """Removes a channel shuffle before an ungrouped convolution, by shuffling the weights instead."""
    if not (
        isinstance(conv := node.op, ops.Conv)
        and conv.groups == 1
        and (writer := context.single_use_writer(node.inputs[0]))
    ):
        return None
    if not (isinstance(take := writer.op, ops.Take) and take.axis == 0):
        return None
    if not np.array_equal(np.sort(take.indices), np.arange(context.shapes[writer.inputs[0]][0])):
        return None
    weights = conv.weights.changed(lambda values: values[:, np.argsort(take.indices)])
    weights = replace(weights, levels=conv.weights.levels)
    return replace(node, op=replace(conv, weights=weights), inputs=writer.inputs)
