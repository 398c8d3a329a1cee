"""Finds the tensors whose values lie on 256 levels, and the convolutions that can be exact sums of integers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.model import SizedGraph
from sightd.graph.passes import drop_unused
from sightd.graph.rewriting import OpNode, RewriteContext, rewrite

WHOLE_NUMBERS = ops.Quantized(1.0, 0)
"""The levels of ncnn's int8 tensors, whose scales belong to the convolutions that read them."""

# A level and a weight each lie within 255 of their zero points, and their sum must fit 32 bits.
_MAX_TERMS = 2**31 // 255**2
_SMALLEST_SCALE = float(np.finfo(np.float32).smallest_normal)


def levels_of(rounding: ops.ToLevels) -> ops.Quantized:
    return rounding if isinstance(rounding, ops.Quantized) else WHOLE_NUMBERS


def tensor_levels(graph: SizedGraph) -> dict[str, ops.Quantized]:
    """Returns the scale and zero point of each tensor that 8 bits can hold."""
    levels: dict[str, ops.Quantized] = {}
    for node in graph.nodes:
        op = node.op
        if isinstance(op, ops.Conv):
            op = op.rounding or (op.activation if len(node.inputs) == 1 or op.residual_first else None) or op
        if isinstance(op, ops.ToLevels):
            levels[node.output] = levels_of(op)
        elif len(found := set(map(levels.get, node.inputs))) == 1 and (shared := found.pop()) and _keeps(op, shared):
            levels[node.output] = shared
    return levels


def _keeps(op: ops.Op, levels: ops.Quantized) -> bool:
    if isinstance(op, ops.Pad):
        return op.value == 0 or (levels == WHOLE_NUMBERS and op.value in range(-128, 128))
    if isinstance(op, ops.MaxPool):
        # A window that lies wholly in padding gives the lowest float.
        return max(op.window.padding) < min(op.window.kernel)
    return isinstance(op, ops.Movement)


def with_integer_sums(graph: SizedGraph) -> SizedGraph:
    """Marks the convolutions of levels with levels, and fuses into each integer one the rounding that follows it."""
    if not tensor_levels(graph):
        return graph
    graph = _rounded_before_joining(graph)
    levels = tensor_levels(graph)

    def mark(node: OpNode, _: RewriteContext) -> OpNode | None:
        if not (isinstance(op := node.op, ops.Conv) and node.inputs[0] in levels and _has_integer_weights(op)):
            return None
        op = replace(op, input_levels=levels[node.inputs[0]])
        if isinstance(op.activation, ops.Quantized):
            op = replace(op, activation=None, output_levels=op.activation)
        return replace(node, op=op)

    return rewrite(graph, mark, _fuse_rounding)


def _has_integer_weights(op: ops.Conv) -> bool:
    if not (levels := op.weights.levels) or math.prod(op.weights.shape[1:]) > _MAX_TERMS:
        return False
    # A depthwise kernel has no sum of its inputs with which to correct for zero points.
    if op.is_depthwise and any(levels.zero_points):
        return False
    return min(levels.scales) >= _SMALLEST_SCALE and math.isfinite(sum(levels.scales))


def _fuse_rounding(node: OpNode, context: RewriteContext) -> OpNode | None:
    if isinstance(node.op, ops.ToLevels) and (found := context.fusable_conv(node.inputs[0])):
        writer, conv = found
        if isinstance(node.op, ops.Quantized) and conv.input_levels:
            return replace(writer, op=replace(conv, output_levels=node.op))
        if isinstance(node.op, ops.Quantize) and conv.quantization:
            quantization = replace(conv.quantization, output_scale=node.op.scale)
            return replace(writer, op=replace(conv, quantization=quantization))
    return None


def _rounded_before_joining(graph: SizedGraph) -> SizedGraph:
    """Rounds the parts of a concatenation in place of the whole, so that each can be written where it belongs."""
    uses, levels, shapes = graph.use_counts(), tensor_levels(graph), dict(graph.shapes)
    writers = {node.output: node for node in graph.nodes}

    def rewritten(node: OpNode) -> Iterator[OpNode]:
        joining = writers.get(node.inputs[0]) if isinstance(node.op, ops.ToLevels) else None
        if not (joining and isinstance(joining.op, ops.Concat) and uses[joining.output] == 1):
            yield node
            return
        parts = list(joining.inputs)
        for index, name in enumerate(joining.inputs):
            if levels.get(name) != node.op:
                parts[index] = f"{node.output} part {index}"
                shapes[parts[index]] = shapes[name]
                yield replace(node, inputs=(name,), output=parts[index])
        yield replace(joining, inputs=tuple(parts), output=node.output)

    nodes = [new for node in graph.nodes for new in rewritten(node)]
    return replace(graph, nodes=drop_unused(nodes, graph.outputs), shapes=shapes)


def whole_weights(weights: ops.Weights, values: Floats, outputs: slice = slice(None)) -> Floats:
    """Returns some outputs' weights as whole numbers, counted from their zero points. `values` are all, as read."""
    if not weights.levels:
        return values[outputs]
    scales = np.broadcast_to(np.array(weights.levels.scales, np.float32), len(values))
    return np.asarray(np.rint(values[outputs] / scales[outputs, None, None, None]), np.float32)


def zero_points_of(weights: ops.Weights) -> NDArray[np.int32]:
    """Returns one for each output."""
    return np.full(weights.shape[0], weights.levels.zero_points if weights.levels else 0, np.int32)


class Scaling(NamedTuple):
    """An integer convolution gives activation(sum * multiplier + shift) * factor, which is then rounded.

    The sum is rounded to a float first, and the multiply-add rounds once.
    """

    multipliers: Floats
    shifts: Floats
    factor: np.float32


def scaling_of(op: ops.Conv) -> Scaling:
    outputs, factor = op.out_channels, np.float32(1)
    shifts = op.bias.read() if op.bias else np.zeros(outputs, np.float32)
    with np.errstate(all="ignore"):
        if op.quantization:
            multipliers = op.quantization.multipliers(outputs)
        else:
            assert op.weights.levels and op.input_levels, "the convolution is not an integer one"  # noqa: PT018
            multipliers = np.full(outputs, op.weights.levels.scales, np.float32) * np.float32(op.input_levels.scale)
        if op.output_scale:
            factor = op.output_scale.read()[0]
        elif op.output_levels:
            factor /= np.float32(op.output_levels.scale)
        if factor > 0 and isinstance(op.activation, ops.Leaky | None):
            return Scaling(multipliers * factor, shifts * factor, np.float32(1))
    return Scaling(multipliers, shifts, factor)
