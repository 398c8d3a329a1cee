"""Turns a graph into launches, and into jobs whose launches are still to be chosen."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import assert_never

from sightd.backends.opencl import int8, loops, packing
from sightd.backends.opencl.job import Job
from sightd.backends.opencl.launch import Launch
from sightd.backends.planning.fp16 import CONVERT, convert_to_fp16
from sightd.backends.planning.int8 import Int8Tensor, convert_to_int8
from sightd.backends.planning.layout import Addressing, addressed, borders, parts, plan_placement, reshape_by_copy
from sightd.backends.planning.views import CHANNEL_LAST, Order, TensorView
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.symbolic import show


@dataclass(frozen=True)
class Step:
    layer: str
    shape: str
    work: Launch | Job


@dataclass(frozen=True)
class Plan:
    input_shape: Shape
    entry: TensorView
    """The buffer that the upload fills."""
    inputs: Mapping[Order, Launch]
    """The first launch, for each memory order that the caller's array may have."""
    steps: tuple[Step, ...]
    exit: TensorView
    """The buffer that the download reads: the outputs, and then one value with the frame's number."""
    outputs: Mapping[str, TensorView]
    has_fp16: bool

    @property
    def jobs(self) -> list[Job]:
        return [step.work for step in self.steps if isinstance(step.work, Job)]


def lower(graph: SizedGraph, *, use_fp16: bool) -> Plan:
    graph, fp16_tensors = convert_to_fp16(graph) if use_fp16 else (graph, set())
    graph, int8_tensors = (graph, {}) if use_fp16 else convert_to_int8(graph)
    lowering = _Lowering(graph, fp16_tensors, int8_tensors)
    steps = [
        Step(node.name, show(graph.shapes[node.output][::-1]), work)
        for node in graph.nodes
        for work in lowering.work_for(node)
    ]

    shape = graph.shapes[graph.input]
    entry = TensorView.new((math.prod(shape),), value_bytes=4)
    inputs: dict[Order, Launch] = {
        order: loops.copy(_placed(TensorView.new(shape, order, value_bytes=4), entry, 0), lowering.source)
        for order in ((0, 1, 2), CHANNEL_LAST)
    }

    lengths = [packing.round_up_to_four(math.prod(graph.shapes[name])) for name in graph.outputs]
    exit_, outputs = TensorView.new((sum(lengths) + 1,), value_bytes=4), {}
    for index, name in enumerate(graph.outputs):
        result = lowering.views[name]
        outputs[name] = _placed(result.new_like(result.shape, range(len(result.shape))), exit_, sum(lengths[:index]))
        steps.append(Step(name, show(result.shape[::-1]), loops.copy(result, outputs[name])))
    return Plan(shape, entry, inputs, tuple(steps), exit_, outputs, bool(fp16_tensors))


def _placed(view: TensorView, inside: TensorView, offset: int) -> TensorView:
    return TensorView(inside.buffer, offset, view.shape, view.strides)


class _Lowering:
    def __init__(
        self, graph: SizedGraph, fp16_tensors: Collection[str], int8_tensors: Mapping[str, Int8Tensor]
    ) -> None:
        self._graph, self._fp16_tensors, self._int8_tensors = graph, fp16_tensors, int8_tensors
        self.views = plan_placement(graph, self._value_bytes)
        self.source = self.views[graph.input]

    def _value_bytes(self, name: str) -> int:
        return 1 if name in self._int8_tensors else 2 if name in self._fp16_tensors else 4

    def work_for(self, node: Node[ops.Op]) -> Iterator[Launch | Job]:
        op, inputs = node.op, [self.views[name] for name in node.inputs]
        result = self._int8_tensors.get(node.output)
        levels = [self._int8_tensors[name] for name in node.inputs if name in self._int8_tensors]
        if isinstance(op, ops.Constant):
            self.views[node.output] = packing.tensor(op.values, self._value_bytes(node.output))
        elif isinstance(op, Addressing):
            if not (view := addressed(op, inputs[0])):
                view, as_source = reshape_by_copy(inputs[0], self._graph.shapes[node.output])
                yield loops.copy(inputs[0], as_source)
            self.views[node.output] = view
        elif isinstance(op, ops.Conv | ops.MaxPool):
            for name in node.inputs:
                if not (view := self.views[name]).pixel_stride:
                    self.views[name] = view.new_like(view.shape)
                    yield loops.copy(view, self.views[name])
            source, *residual = (self.views[name] for name in node.inputs)
            job = Job(op, source, self.views[node.output], *residual)
            yield int8.window(job, levels[0], result) if levels else job
        elif (result or levels) and not isinstance(op, ops.Movement):
            yield int8.elementwise(op, result, levels, inputs, self.views[node.output])
        elif result and isinstance(op, ops.Pad):
            yield from _launches(
                ops.Pad(op.amounts, op.value + result.levels.zero_point), inputs, self.views[node.output]
            )
        else:
            yield from _launches(op, inputs, self.views[node.output])


def _launches(op: ops.Op, inputs: list[TensorView], output: TensorView) -> Iterator[Launch]:
    assert not isinstance(op, ops.Constant | Addressing | ops.Conv | ops.MaxPool | ops.Quantize)
    source = inputs[0]
    if isinstance(op, ops.Activation):
        yield loops.activate(None if op is CONVERT else op, source, output)
        return
    match op:
        case ops.Math():
            yield loops.apply(op, source, output)
        case ops.Binary():
            yield loops.binary(op, source, inputs[1], output)
        case ops.Reduce():
            yield from loops.reduce(op, source, output)
        case ops.Softmax():
            yield loops.softmax(op, source, output)
        case ops.MatMul():
            yield loops.matmul(source, inputs[1], output)
        case ops.Resample():
            yield loops.resample(op, source, output)
        case ops.TopK():
            yield loops.top_k(op, source, output)
        case ops.Gather():
            yield loops.gather(op, source, inputs[1], output)
        case ops.Take():
            yield loops.take(op, inputs, output)
        case ops.Upsample():
            yield loops.upsample(op, source, output)
        case ops.Concat() | ops.Pad():
            for view, place in zip(inputs, parts(op, output, [view.shape for view in inputs]), strict=True):
                if view != place:
                    yield loops.copy(view, place)
            if isinstance(op, ops.Pad):
                yield from (loops.fill(op.value, border) for border in borders(op, output))
        case _:
            assert_never(op)
