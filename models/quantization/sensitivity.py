"""Finds the layers that must stay in floats, by measuring what rounding does to the network's last layers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.passes import drop_unused
from sightd.models.quantization.statistics import Compile

_MIN_VARIANCE = 1e-12
# A search aims below its limit, so that a narrow miss does not call for another.
_AIM = 0.85


def smooth_convolutions(graph: SizedGraph) -> list[str]:
    """Returns the results of those that no ranking comes before. After one, a last digit can reorder everything."""
    ranked: set[str] = set()
    for node in graph.nodes:
        if isinstance(node.op, ops.TopK) or ranked.intersection(node.inputs):
            ranked.add(node.output)
    return [node.output for node, _ in graph.convolutions() if node.output not in ranked]


class NoiseMeter:
    """Compares the last convolutions' sums, which are logits in any head, and so needs no object in the pictures."""

    def __init__(self, graph: SizedGraph, images: Sequence[Floats], compile_graph: Compile) -> None:
        self._images, self._compile = images, compile_graph
        convolutions = set(smooth_convolutions(graph))
        read = {name for node in drop_unused(graph.nodes, convolutions) for name in node.inputs}
        self._last = tuple(sorted(convolutions - read))
        program = compile_graph(self._cut(graph))
        self._expected = [program.run(image) for image in images]
        self._signals = {name: sum(_variance(run[name]) for run in self._expected) for name in self._last}

    def noise(self, graph: SizedGraph) -> float:
        """Returns the error's power as a share of the signal's."""
        program, total = self._compile(self._cut(graph)), 0.0
        for image, expected in zip(self._images, self._expected, strict=True):
            for name, found in program.run(image).items():
                total += float(np.square(found - expected[name]).mean()) / self._signals[name]
        return total / len(self._last)

    def _cut(self, graph: SizedGraph) -> SizedGraph:
        def bare(node: Node[ops.Op]) -> Node[ops.Op]:
            if node.output in self._last and isinstance(node.op, ops.Conv):
                return replace(node, op=replace(node.op, activation=None))
            return node

        return replace(graph, nodes=tuple(map(bare, drop_unused(graph.nodes, self._last))), outputs=self._last)


def _variance(grid: Floats) -> float:
    """A channel's own mean is no signal, unless it is all that there is, as in a classifier."""
    return max(float(grid.var(axis=(1, 2)).mean() if grid[0].size > 1 else grid.var()), _MIN_VARIANCE)


def tolerable_layers(
    costs: Mapping[str, float], noise_of: Callable[[Collection[str]], float], limit: float
) -> list[str]:
    """Leaves out the layers with the most noise for their cost, until the others' noise is within the limit.

    Most noise comes from a few layers, so halving the noisiest run of layers finds them in few trials. The layers'
    noises add up only roughly, so what is left is measured again.
    """

    def worth(entry: tuple[float, list[str]]) -> float:
        noise, run = entry
        return noise * len(run) / sum(costs[layer] for layer in run)

    kept = list(costs)
    while kept and (total := noise_of(kept)) > limit:
        runs = [(total, kept)]
        while sum(noise for noise, _ in runs) > _AIM * limit:
            runs.sort(key=worth)
            noise, run = runs.pop()
            if len(run) > 1:
                first, second = run[: len(run) // 2], run[len(run) // 2 :]
                part = noise_of(first)
                # A small difference of two large noises would be mostly chance.
                runs += (part, first), (noise - part if part < noise / 2 else noise_of(second), second)
        remaining = {layer for _, run in runs for layer in run}
        if len(remaining) == len(kept):
            remaining.difference_update(max(runs, key=worth)[1])
        kept = [layer for layer in kept if layer in remaining]
    return kept
