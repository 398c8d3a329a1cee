"""Turns a graph into steps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import assert_never

import numpy as np

from sightd.backends.native import packing
from sightd.backends.native.chains import Chain, chain_step, find_chains
from sightd.backends.native.conv_job import ConvJob
from sightd.backends.native.convolution import convolution_steps
from sightd.backends.native.int8_convolution import int8_step, is_faster_in_floats
from sightd.backends.native.int8_loops import Int8LoopSteps
from sightd.backends.native.loops import LoopSteps
from sightd.backends.native.sliding import sliding_step
from sightd.backends.native.steps import FLOAT_BYTES, KernelTable, Plan, Step, Target
from sightd.backends.planning.fp16 import CONVERT, convert_to_fp16
from sightd.backends.planning.int8 import Int8Tensor, convert_to_int8
from sightd.backends.planning.layout import Addressing, addressed, borders, parts, plan_placement, reshape_by_copy
from sightd.backends.planning.views import CHANNEL_LAST, Buffer, Order, TensorView, default_order, with_innermost
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.output_shapes import with_side
from sightd.graph.symbolic import show


def lower(
    graph: SizedGraph,
    threads: int,
    fp32: KernelTable,
    fp16: KernelTable | None = None,
    packings: dict[str, str] | None = None,
    int8: KernelTable | None = None,
) -> Plan:
    """`int8` is needed for a graph that has levels, and such a graph takes no `fp16`."""
    packings, default = {} if packings is None else packings, Target(fp32, threads)
    targets: dict[str, Target] = {}
    int8_tensors: dict[str, Int8Tensor] = {}
    if fp16:
        graph, fp16_tensors = convert_to_fp16(graph)
        targets = dict.fromkeys(fp16_tensors, Target(fp16, threads))
    elif int8:
        graph, int8_tensors = convert_to_int8(graph, partial(_prefers_floats, graph, default, int8, packings))
        targets = dict.fromkeys(int8_tensors, Target(int8, threads))
    return _Lowering(graph, default, targets, int8_tensors).plan(packings)


def _prefers_floats(
    graph: SizedGraph, target: Target, int8: KernelTable, packings: dict[str, str], node: Node[ops.Op]
) -> bool:
    """The first size decides for all, as it does how weights are packed."""
    assert isinstance(node.op, ops.Conv)
    if (key := f"{node.output} sums") not in packings:
        source, output = (
            TensorView.new(graph.shapes[name], value_bytes=FLOAT_BYTES) for name in (node.inputs[0], node.output)
        )
        job = ConvJob(node.op, source, output, None, target)
        packings[key] = "floats" if is_faster_in_floats(job, int8) else "integers"
    return packings[key] == "floats"


def _caller_view(shape: Shape, order: Order | None = None) -> TensorView:
    view = TensorView.new(shape, order or range(len(shape)), value_bytes=FLOAT_BYTES)
    return replace(view, buffer=Buffer(0, FLOAT_BYTES))


class _Lowering:
    def __init__(
        self, graph: SizedGraph, fp32: Target, targets: Mapping[str, Target], int8_tensors: Mapping[str, Int8Tensor]
    ) -> None:
        self._graph, self._fp32, self._targets, self._int8_tensors = graph, fp32, targets, int8_tensors
        self._steps: list[Step] = []
        self._views = plan_placement(graph, lambda name: self._target_for(name).table.value_bytes)

    def plan(self, packings: dict[str, str]) -> Plan:
        self._packings = packings
        source, chains = self._views[self._graph.input], dict[str, Chain]()
        for chain in find_chains(self._graph, self._fp32.threads):
            chains |= {node.output: chain for node in chain if node}
        for node in self._graph.nodes:
            # A step between two types belongs to the narrower one's table.
            targets = map(self._target_for, (node.output, *node.inputs))
            self._target, first_new = min(targets, key=lambda target: target.table.value_bytes), len(self._steps)
            self._loops = LoopSteps(self._target)
            if node.output not in chains:
                self._lower(node)
            elif node is ((chain := chains[node.output]).after or chain.depthwise):
                self._steps.append(self._chain(chain))
                node = chain.depthwise
            self._steps[first_new:] = (self._labelled(step, node) for step in self._steps[first_new:])

        loops, shapes = LoopSteps(self._fp32), self._graph.shapes
        inputs: dict[Order, Step] = {
            order: replace(loops.transfer(_caller_view(source.shape, order), source), layer=self._graph.input)
            for order in ((0, 1, 2), CHANNEL_LAST)
        }
        outputs = {
            name: (shapes[name], replace(loops.transfer(self._views[name], _caller_view(shapes[name])), layer=name))
            for name in self._graph.outputs
        }
        return Plan(source.shape, inputs, tuple(self._steps), outputs)

    def _target_for(self, name: str) -> Target:
        return self._targets.get(name, self._fp32)

    def _labelled(self, step: Step, node: Node[ops.Op]) -> Step:
        work = replace(step.work, shape=step.work.shape or show(self._graph.shapes[node.output][::-1]))
        return replace(step, layer=node.name, work=work)

    def _lower(self, node: Node[ops.Op]) -> None:
        if isinstance(node.op, Addressing):
            self._views[node.output] = self._address(node.op, node)
        elif isinstance(node.op, ops.Constant):
            shape, table = node.op.values.shape, self._target.table
            values = partial(packing.plain, node.op.values, table, tuple(default_order(shape)))
            self._views[node.output] = TensorView.new(shape, None, values, value_bytes=table.value_bytes)
        elif self._target.table.value_bytes == 1:
            self._steps += list(self._compute_int8(node.op, node))
        else:
            # Collected first, since preparing an input may append a copy step, which must run earlier.
            self._steps += list(self._compute(node.op, node))

    def _chain(self, chain: Chain) -> Step:
        before, middle, after = (self._conv_job(link) if link else None for link in chain)
        assert middle is not None
        return chain_step(before, middle, after)

    def _address(self, op: Addressing, node: Node[ops.Op]) -> TensorView:
        source = self._views[node.inputs[0]]
        if view := addressed(op, source):
            return view
        view, as_source = reshape_by_copy(source, self._graph.shapes[node.output])
        self._steps.append(self._loops.copy(source, as_source))
        return view

    def _compute(
        self, op: ops.Computation | ops.Take | ops.Concat | ops.Pad | ops.Upsample, node: Node[ops.Op]
    ) -> Iterator[Step]:
        loops, output, inputs = self._loops, self._views[node.output], [self._views[name] for name in node.inputs]
        source = inputs[0]
        if op is CONVERT:
            yield loops.convert(source, output)
            return
        assert not isinstance(op, ops.Quantize)
        if isinstance(op, ops.Activation):
            yield loops.activate(op, source, output)
            return
        match op:
            case ops.Conv():
                yield from convolution_steps(self._conv_job(node), node.output, self._packings)
            case ops.MaxPool(window):
                lowest = float(np.finfo(f"f{output.buffer.value_bytes}").min)
                yield sliding_step("max_pool", window, self._grid(node.inputs[0]), output, lowest, self._target)
            case ops.Math():
                yield loops.math(op, source, output)
            case ops.Binary():
                yield loops.binary(op, source, inputs[1], output)
            case ops.Reduce():
                yield loops.reduce(op, source, output)
            case ops.Softmax():
                yield loops.softmax(op, source, output)
            case ops.MatMul():
                yield loops.matmul(self._with_innermost(source, len(source.shape) - 1), inputs[1], output)
            case ops.Resample():
                yield loops.resample(op, source, output)
            case ops.TopK():
                yield loops.top_k(op, source, output)
            case ops.Gather():
                yield loops.gather(op, source, inputs[1], output)
            case ops.Take(axis) if len(inputs) > 1 or output.unit_axis == axis:
                yield loops.pick(op, [self._with_innermost(view, axis) for view in inputs], output)
            case ops.Take(axis, indices):
                yield loops.resample(
                    ops.Resample(axis, indices[:, None], np.ones((len(indices), 1), np.float32)), source, output
                )
            case ops.Upsample() | ops.Concat() | ops.Pad():
                yield from self._copies(op, inputs, output)
            case _:
                assert_never(op)

    def _compute_int8(self, op: ops.Op, node: Node[ops.Op]) -> Iterator[Step]:
        loops, tensors, offset = Int8LoopSteps(self._target), self._int8_tensors, self._target.table.level_offset
        output, inputs = self._views[node.output], [self._views[name] for name in node.inputs]
        match op:
            case ops.Conv():
                yield int8_step(self._conv_job(node), tensors.get(node.output))
            case ops.MaxPool(window):
                yield sliding_step("max_pool", window, self._grid(node.inputs[0]), output, offset - 128, self._target)
            case ops.Quantize() | ops.Quantized():
                convert = loops.look_up if node.inputs[0] in tensors else loops.quantize
                yield convert(tensors[node.output], inputs[0], output)
            case ops.Binary():
                yield loops.combine(op, [tensors[name] for name in (node.output, *node.inputs)], [output, *inputs])
            case ops.Take(axis):
                if step := loops.zip(op, inputs, output):
                    yield step
                    return
                whole = inputs[0]
                if len(inputs) > 1:
                    whole = whole.new_like(with_side(whole.shape, axis, sum(view.shape[axis] for view in inputs)))
                    yield from self._copies(ops.Concat(axis), inputs, whole)
                yield loops.take(op, whole, output)
            case ops.Pad(amounts, value):
                level = value + tensors[node.output].levels.zero_point + offset
                yield from self._copies(ops.Pad(amounts, level), inputs, output)
            case ops.Upsample() | ops.Concat():
                yield from self._copies(op, inputs, output)
            case _:
                assert op is CONVERT
                yield loops.dequantize(tensors[node.inputs[0]], inputs[0], output)

    def _copies(
        self, op: ops.Upsample | ops.Concat | ops.Pad, inputs: list[TensorView], output: TensorView
    ) -> Iterator[Step]:
        if isinstance(op, ops.Upsample):
            yield self._loops.upsample(op, inputs[0], output)
            return
        places = parts(op, output, [view.shape for view in inputs])
        yield from (self._loops.copy(view, place) for view, place in zip(inputs, places, strict=True) if view != place)
        if isinstance(op, ops.Pad):
            yield from (self._loops.fill(op.value, border) for border in borders(op, output))

    def _conv_job(self, node: Node[ops.Op]) -> ConvJob:
        assert isinstance(node.op, ops.Conv)
        source, *residual = map(self._grid, node.inputs)
        return ConvJob(node.op, source, self._views[node.output], residual[0] if residual else None, self._target)

    def _copied(self, source: TensorView, copy: TensorView) -> TensorView:
        self._steps.append(self._loops.copy(source, copy))
        return copy

    def _grid(self, name: str) -> TensorView:
        if not (view := self._views[name]).pixel_stride:
            self._views[name] = self._copied(view, view.new_like(view.shape))
        return self._views[name]

    def _with_innermost(self, view: TensorView, axis: int) -> TensorView:
        """Returns the tensor with `axis` innermost, and copies it if that is needed."""
        return (
            view
            if view.strides[axis] <= 1
            else self._copied(view, view.new_like(view.shape, with_innermost(view.order, axis)))
        )
