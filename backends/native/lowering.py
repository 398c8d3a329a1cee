"""Turns a graph into steps."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import assert_never

import numpy as np

from sightd.backends.native import packing
from sightd.backends.native.chains import Chain, chain_step, find_chains
from sightd.backends.native.conv_job import ConvJob, uses_packed_int8
from sightd.backends.native.convolution import convolution_steps
from sightd.backends.native.loops import LoopSteps
from sightd.backends.native.sliding import sliding_step
from sightd.backends.native.steps import FLOAT_BYTES, KernelTable, Plan, Step, Target, divide_up
from sightd.backends.planning.fp16 import CONVERT, convert_to_fp16
from sightd.backends.planning.layout import Addressing, addressed, borders, parts, plan_placement, reshape_by_copy
from sightd.backends.planning.views import CHANNEL_LAST, Buffer, Order, TensorView, default_order, with_innermost
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.symbolic import show

_ONE = ops.Weights.of(np.ones(1, np.float32))


def lower(
    graph: SizedGraph,
    threads: int,
    fp32: KernelTable,
    fp16: KernelTable | None = None,
    packings: dict[str, str] | None = None,
) -> Plan:
    graph, fp16_tensors = convert_to_fp16(graph) if fp16 else (graph, set())
    lowering = _Lowering(graph, Target(fp32, threads), Target(fp16 or fp32, threads), fp16_tensors)
    return lowering.plan({} if packings is None else packings)


def _caller_view(shape: Shape, order: Order | None = None) -> TensorView:
    view = TensorView.new(shape, order or range(len(shape)), value_bytes=FLOAT_BYTES)
    return replace(view, buffer=Buffer(0, FLOAT_BYTES))


def _packed_int8_tensors(graph: SizedGraph) -> set[str]:
    """Returns the quantized tensors that only the integer matrix kernel reads. The others are held as floats."""
    names = {
        node.output
        for node in graph.nodes
        if isinstance(op := node.op, ops.Quantize)
        or (isinstance(op, ops.Conv) and op.output_scale and (op.groups == 1 or not uses_packed_int8(op)))
    }
    for node in graph.nodes:
        reads_packed = isinstance(op := node.op, ops.Conv) and uses_packed_int8(op) and op.groups == 1
        names -= set(node.inputs[1:] if reads_packed else node.inputs)
    return names - set(graph.outputs)


class _Lowering:
    def __init__(self, graph: SizedGraph, fp32: Target, fp16: Target, fp16_tensors: Collection[str]) -> None:
        self._graph = graph
        self._fp32, self._fp16, self._fp16_tensors = fp32, fp16, fp16_tensors
        self._steps: list[Step] = []
        self._packed_int8 = _packed_int8_tensors(graph)
        self._views = plan_placement(graph, lambda name: self._target_for(name).table.value_bytes)
        self._views |= {name: self._new_packed_int8(name) for name in self._packed_int8}

    def plan(self, packings: dict[str, str]) -> Plan:
        self._packings = packings
        source, chains = self._views[self._graph.input], dict[str, Chain]()
        for chain in find_chains(self._graph, self._packed_int8, self._fp32.threads):
            chains |= {node.output: chain for node in chain if node}
        for node in self._graph.nodes:
            self._target, first_new = self._target_for(node.output), len(self._steps)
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
        return self._fp16 if name in self._fp16_tensors else self._fp32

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
            yield LoopSteps(self._fp16).convert(source, output)
            return
        if isinstance(op, ops.Activation):
            yield loops.activate(op, source, output)
            return
        match op:
            case ops.Conv():
                yield from convolution_steps(self._conv_job(node), node.output, self._packings)
            case ops.MaxPool(window):
                lowest = float(np.finfo(f"f{output.buffer.value_bytes}").min)
                yield sliding_step("max_pool", window, self._grid(node.inputs[0]), output, lowest, self._target)
            case ops.Quantize(scale):
                is_packed = node.output in self._packed_int8
                yield (
                    loops.pack_quantized(scale, 1, source, output)
                    if is_packed
                    else loops.quantize(scale, source, output)
                )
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
            case ops.Upsample():
                yield loops.upsample(op, source, output)
            case ops.Concat() | ops.Pad():
                places = parts(op, output, [view.shape for view in inputs])
                yield from (
                    loops.copy(view, place) for view, place in zip(inputs, places, strict=True) if view != place
                )
                if isinstance(op, ops.Pad):
                    yield from (loops.fill(op.value, border) for border in borders(op, output))
            case _:
                assert_never(op)

    def _conv_job(self, node: Node[ops.Op]) -> ConvJob:
        op, name = node.op, node.inputs[0]
        assert isinstance(op, ops.Conv)
        if uses_packed_int8(op) and name not in self._packed_int8:
            source = self._new_packed_int8(name, op.groups)
            self._steps.append(self._loops.pack_quantized(_ONE, op.groups, self._views[name], source))
        else:
            source = self._grid(name)
        residual = self._grid(node.inputs[1]) if len(node.inputs) > 1 else None
        return ConvJob(op, source, self._views[node.output], residual, self._target, node.output in self._packed_int8)

    def _new_packed_int8(self, name: str, groups: int = 1) -> TensorView:
        (channels, height, width), table = self._graph.shapes[name], self._fp32.table
        words = groups * divide_up(channels // groups, table.word_values)
        return TensorView.new((words, height, width), value_bytes=table.value_bytes)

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
