"""Chooses the tensors that are computed in fp16, and converts where those meet the rest."""

import math
from dataclasses import replace

import numpy as np

from sightd.graph import ops
from sightd.graph.int8 import tensor_levels
from sightd.graph.model import Node, SizedGraph

CONVERT = ops.Leaky(1.0)
"""This changes no value, but unlike an Identity it is computed, so its result can have another type."""
_FP16 = np.finfo(np.float16)
# A large mean pool adds terms of one sign, which soon become too small to change an fp16 sum.
_MAX_FP16_TAPS = 121
_SIMPLE_FUNCTIONS = ("add", "mul", "max", "min", "sub", "prelu")


def supports_fp16(graph: SizedGraph) -> bool:
    """Levels must be exact, so the floats around them stay fp32."""
    return not tensor_levels(graph)


def mark_fp32_layers(graph: SizedGraph) -> SizedGraph:
    """Keeps a layer in fp32 if its largest weight is outside fp16's normal range."""

    def is_out_of_range(op: ops.Op) -> bool:
        if not isinstance(op, ops.Conv):
            return False
        weights = op.weights.read()
        largest = float(max(weights.max(), -weights.min()))
        return 0 < largest < float(_FP16.smallest_normal) or largest > float(_FP16.max)

    return replace(
        graph,
        nodes=tuple(replace(node, needs_fp32=node.needs_fp32 or is_out_of_range(node.op)) for node in graph.nodes),
    )


def _is_safe_in_fp16(node: Node[ops.Op]) -> bool:
    """Long sums, quotients and exponents lose too much in fp16."""
    if isinstance(node.op, ops.Conv) and math.prod(node.op.window.kernel) > _MAX_FP16_TAPS:
        return False
    if isinstance(node.op, ops.Binary):
        return node.op.function in _SIMPLE_FUNCTIONS
    return isinstance(node.op, ops.Conv | ops.MaxPool | ops.Activation | ops.Resample | ops.Movement)


def convert_to_fp16(graph: SizedGraph) -> tuple[SizedGraph, set[str]]:
    """Inserts the conversions, and returns the graph and the names of its fp16 tensors.

    The input and the outputs stay fp32. So does everything after the last convolutions, where boxes are in pixels.
    """
    trunk: set[str] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, ops.Conv) or node.output in trunk:
            trunk.update((node.output, *node.inputs))

    nodes: list[Node[ops.Op]] = []
    shapes, fp16_tensors = dict(graph.shapes), set()
    variants = {(graph.input, False): graph.input}

    def fetch(name: str, as_fp16: bool, node: Node[ops.Op]) -> str:
        if (name, as_fp16) not in variants:
            converted = register(name, as_fp16)
            nodes.append(replace(node, op=CONVERT, inputs=(variants[name, not as_fp16],), output=converted))
        return variants[name, as_fp16]

    def register(name: str, as_fp16: bool) -> str:
        variants[name, as_fp16] = new_name = f"{name} half" if as_fp16 else name
        shapes[new_name] = shapes[name]
        fp16_tensors.update([new_name] * as_fp16)
        return new_name

    for node in graph.nodes:
        is_fp16 = node.output in trunk and _is_safe_in_fp16(node) and not node.needs_fp32
        # Converting fp32 values to fp16 only to move them gains nothing.
        is_fp16 &= not isinstance(node.op, ops.Movement) or any((name, True) in variants for name in node.inputs)
        inputs = tuple(fetch(name, is_fp16, node) for name in node.inputs)
        nodes.append(replace(node, inputs=inputs, output=register(node.output, is_fp16)))
        if node.output in graph.outputs:
            fetch(node.output, False, node)
    return replace(graph, nodes=tuple(nodes), shapes=shapes), fp16_tensors
