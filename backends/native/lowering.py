"""Turns a graph into steps. Concatenations and permutations become addressing wherever they can."""

import math
from typing import assert_never

import numpy as np

from sightd.backends.native.convolution import ConvJob, convolution_steps
from sightd.backends.native.sliding import sliding_step
from sightd.backends.native.steps import Fields, Plan, Step, Target, View
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

# Moving a value costs about as much as this many multiplications.
_COST_PER_VALUE = 8


def lower(graph: SizedGraph, target: Target) -> Plan:
    return _Lowering(graph, target).plan()


def _concatenated_views(graph: SizedGraph) -> dict[str, View]:
    """Places tensors inside the concatenation that reads them, so that they are written there at once."""
    written = {node.output for node in graph.nodes if not isinstance(node.op, ops.Permute | ops.Identity)}
    views: dict[str, View] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.op, ops.Concat):
            whole = views.setdefault(node.output, View.new(graph.shapes[node.output]))
            first = 0
            for name in node.inputs:
                if name in written:
                    views.setdefault(name, whole.channels(first, graph.shapes[name][0]))
                first += graph.shapes[name][0]
    return views


class _Lowering:
    def __init__(self, graph: SizedGraph, target: Target) -> None:
        self._graph = graph
        self._target = target
        self._steps: list[Step] = []
        self._views = _concatenated_views(graph)

    def plan(self) -> Plan:
        source = self._view(self._graph.input)
        for node in self._graph.nodes:
            self._lower(node)
        return Plan(source, tuple(self._steps), {name: self._views[name] for name in self._graph.outputs})

    def _view(self, name: str) -> View:
        return self._views.setdefault(name, View.new(self._graph.shapes[name]))

    def _channel_last(self, name: str) -> View:
        if not (view := self._views[name]).is_channel_last:
            self._views[name] = View.new(view.shape)
            self._copy(view, self._views[name])
        return self._views[name]

    def _lower(self, node: Node) -> None:
        match node.op:
            case ops.Permute(axes):
                self._views[node.output] = self._views[node.inputs[0]].permuted(axes)
            case ops.Identity():
                self._views[node.output] = self._views[node.inputs[0]]
            case ops.Concat():
                self._concatenate(node)
            case ops.Upsample(factor):
                self._copy(self._views[node.inputs[0]], self._view(node.output), factor)
            case ops.Conv():
                self._convolve(node.op, self._view(node.output), *map(self._channel_last, node.inputs))
            case ops.MaxPool(window):
                source, output = self._channel_last(node.inputs[0]), self._view(node.output)
                lowest = float(np.finfo(np.float32).min)
                self._steps.append(sliding_step("max_pool", window, source, output, lowest, self._target, {}))
            case ops.Add():
                total, *terms = map(self._channel_last, node.inputs)
                for term in terms:
                    self._pixelwise("add", total, self._view(node.output), {"other": term.as_tensor()})
                    total = self._view(node.output)
            case ops.Leaky(slope):
                self._pixelwise("leaky", self._channel_last(node.inputs[0]), self._view(node.output), {"slope": slope})
            case ops.Sigmoid():
                self._pixelwise("sigmoid", self._channel_last(node.inputs[0]), self._view(node.output), {})
            case _:
                assert_never(node.op)

    def _convolve(self, op: ops.Conv, output: View, source: View, residual: View | None = None) -> None:
        if not isinstance(op.activation, ops.Sigmoid):
            slope = op.activation.slope if op.activation else 1.0
            self._steps += convolution_steps(ConvJob(op, source, output, slope, residual, self._target))
            return
        self._steps += convolution_steps(ConvJob(op, source, output, 1.0, None, self._target))
        self._pixelwise("sigmoid", output, output, {})
        if residual:
            self._pixelwise("add", output, output, {"other": residual.as_tensor()})

    def _concatenate(self, node: Node) -> None:
        first = 0
        for part in (self._views[name] for name in node.inputs):
            place = self._views[node.output].channels(first, part.shape[0])
            if part != place:
                self._copy(part, place)
            first += part.shape[0]

    def _bands(self, output: View) -> int:
        return min(output.shape[1], self._target.tiles_for(_COST_PER_VALUE * math.prod(output.shape)))

    def _pixelwise(self, kernel: str, source: View, output: View, more: Fields) -> None:
        bands = self._bands(output)
        fields: Fields = {"input": source.as_tensor(), "output": output.as_tensor(), "bands": bands, **more}
        self._steps.append(Step(kernel, "pixelwise_args", fields, bands))

    def _copy(self, source: View, output: View, repeat: ops.Pair = (1, 1)) -> None:
        bands = self._bands(output)
        fields: Fields = {
            "input": source,
            **dict(zip(("channel_stride", "row_stride", "pixel_stride"), source.strides, strict=True)),
            "output": output.as_tensor(),
            "repeat_y": repeat[0],
            "repeat_x": repeat[1],
            "bands": bands,
        }
        self._steps.append(Step("copy", "copy_args", fields, bands))
