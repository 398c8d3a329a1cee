"""Chooses the tensors that are computed in fp16, and converts where those meet the rest."""

import math
from dataclasses import replace

import numpy as np

from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

CONVERT = ops.Leaky(1.0)
"""Changes no value, but unlike an Identity it is computed, so its result can have another type."""
_HALF = np.finfo(np.float16)
# A large mean pool adds terms of one sign, which soon become too small to change a half.
_MAX_HALF_TAPS = 121
_SIMPLE_FUNCTIONS = ("add", "mul", "max", "min", "sub", "prelu")


def suits_halves(graph: SizedGraph) -> bool:
    return not any(op.quantization for _, op in graph.convolutions())


def with_unfit_weights_marked(graph: SizedGraph) -> SizedGraph:
    """A layer stays in floats if its largest weight is outside fp16's normal range."""

    def is_unfit(op: ops.Op) -> bool:
        if not isinstance(op, ops.Conv):
            return False
        weights = op.weights.read()
        largest = float(max(weights.max(), -weights.min()))
        return 0 < largest < float(_HALF.smallest_normal) or largest > float(_HALF.max)

    return replace(
        graph, nodes=tuple(replace(node, needs_fp32=node.needs_fp32 or is_unfit(node.op)) for node in graph.nodes)
    )


def _is_safe_in_halves(node: Node[ops.Op]) -> bool:
    """Long sums, quotients and exponents are not."""
    if isinstance(node.op, ops.Conv) and math.prod(node.op.window.kernel) > _MAX_HALF_TAPS:
        return False
    if isinstance(node.op, ops.Binary):
        return node.op.function in _SIMPLE_FUNCTIONS
    return isinstance(node.op, ops.Conv | ops.MaxPool | ops.Activation | ops.Resample | ops.Movement)


def with_halves(graph: SizedGraph) -> tuple[SizedGraph, set[str]]:
    """The input and outputs stay floats, and so does all after the last convolutions, where boxes are in pixels."""
    trunk: set[str] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, ops.Conv) or node.output in trunk:
            trunk.update((node.output, *node.inputs))

    nodes: list[Node[ops.Op]] = []
    shapes, halves = dict(graph.shapes), set()
    forms = {(graph.input, False): graph.input}

    def fetch(name: str, as_half: bool, node: Node[ops.Op]) -> str:
        if (name, as_half) not in forms:
            converted = note(name, as_half)
            nodes.append(replace(node, op=CONVERT, inputs=(forms[name, not as_half],), output=converted))
        return forms[name, as_half]

    def note(name: str, as_half: bool) -> str:
        forms[name, as_half] = made = f"{name} half" if as_half else name
        shapes[made] = shapes[name]
        halves.update([made] * as_half)
        return made

    for node in graph.nodes:
        is_half = node.output in trunk and _is_safe_in_halves(node) and not node.needs_fp32
        # Moving floats gains nothing from making them halves first.
        is_half &= not isinstance(node.op, ops.Movement) or any((name, True) in forms for name in node.inputs)
        inputs = tuple(fetch(name, is_half, node) for name in node.inputs)
        nodes.append(replace(node, inputs=inputs, output=note(node.output, is_half)))
        if node.output in graph.outputs:
            fetch(node.output, False, node)
    return replace(graph, nodes=tuple(nodes), shapes=shapes), halves
