"""Enlarges weak channels, so that they get more of the levels that their tensor shares.

The convolutions that write a channel are scaled up and those that read it down, which changes no result as long as
all that lies between them commutes with a positive factor (Nagel et al. 2019).
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

_FIXED = 0
"""The number of all channels that must keep their scale."""
_MAX_HEADROOM = 256
# The share of a channel's headroom, in bits, that it takes. A depthwise layer has a scale for each channel's weights,
# and only a margin for other scenes is left. Any other layer's weights lose the bits that the channel gains.
_DEPTHWISE_SHARE, _DENSE_SHARE = 0.75, 0.5


def channel_factors(graph: SizedGraph, headroom: Mapping[str, Floats]) -> dict[str, Floats]:
    """Returns each grid's factors. `headroom` says how many times a channel could grow within its tensor's range."""
    numbers, count = _channel_numbers(graph)
    room, shares = np.full(count, _MAX_HEADROOM, np.float32), np.zeros(count, np.float32)
    for name, times in headroom.items():
        np.minimum.at(room, numbers[name], times)
        shares[numbers[name]] = _DEPTHWISE_SHARE
    for node, conv in graph.convolutions():
        if conv.weights.shape[1] > 1:
            np.minimum.at(shares, numbers[node.inputs[0]], _DENSE_SHARE)
    shares[_FIXED] = 0
    factors = np.maximum(room, 1) ** shares
    return {name: factors[channels] for name, channels in numbers.items()}


def equalized(graph: SizedGraph, factors: Mapping[str, Floats]) -> SizedGraph:
    nodes = (
        replace(node, op=_scaled(node.op, factors[node.inputs[0]], factors[node.output]))
        if isinstance(node.op, ops.Conv)
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def by_weight(conv: ops.Conv, values: Floats) -> Floats:
    """Arranges a value for each input channel as (outputs, inputs of a group)."""
    return values.reshape(conv.groups, -1).repeat(conv.out_channels // conv.groups, axis=0)


def _scaled(conv: ops.Conv, before: Floats, after: Floats) -> ops.Conv:
    weights = conv.weights.changed(lambda values: values * (after[:, None] / by_weight(conv, before))[..., None, None])
    return replace(conv, weights=weights, bias=conv.bias and conv.bias.changed(lambda values: values * after))


def _channel_numbers(graph: SizedGraph) -> tuple[dict[str, NDArray[np.intp]], int]:
    """Numbers each tensor's channels, so that those which must be scaled alike have one number."""
    parents = [_FIXED]

    def root(number: int) -> int:
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    def join(ones: NDArray[np.intp], others: NDArray[np.intp] | int) -> None:
        for one, other in np.broadcast(ones, others):
            low, high = sorted((root(one), root(other)))
            parents[high] = low

    numbers = {graph.input: np.full(graph.channels, _FIXED)}
    for node in graph.nodes:
        op, inputs, channels = node.op, [numbers[name] for name in node.inputs], graph.shapes[node.output][0]
        result = np.full(channels, _FIXED)
        match op:
            case ops.Conv(activation=None | ops.Leaky()):
                parents.extend(result := np.arange(channels) + len(parents))
            case ops.Conv():
                pass
            case ops.Concat(0):
                result = np.concatenate(inputs)
            case ops.Slice(0, start, stop):
                result = inputs[0][start:stop]
            case ops.Take(0, indices):
                result = inputs[0][indices]
            case _:
                result = inputs[0] if _commutes(node, graph) else result
                for others in inputs:
                    join(others, result if _commutes(node, graph) else _FIXED)
        numbers[node.output] = result
    for name in graph.outputs:
        join(numbers[name], _FIXED)
    roots = np.array([root(number) for number in range(len(parents))])
    return {name: roots[channels] for name, channels in numbers.items()}, len(parents)


def _commutes(node: Node[ops.Op], graph: SizedGraph) -> bool:
    """Whether scaling a channel of each input scales the same channel of the result, and no other."""
    match node.op:
        case ops.MaxPool() | ops.Upsample() | ops.Leaky():
            return True
        case ops.Resample(axis) | ops.Slice(axis) | ops.Take(axis) | ops.Concat(axis):
            return axis > 0
        case ops.Pad(amounts, value):
            return amounts[0] == (0, 0) and value == 0
        case ops.Binary("add"):
            return len({graph.shapes[name][0] for name in node.inputs}) == 1
    return False
