"""Turns a graph into steps."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import assert_never

import numpy as np

from sightd.backends.native import packing
from sightd.backends.native.chains import Chain, chain_step, find_chains
from sightd.backends.native.conv_job import ConvJob, multiplies_words
from sightd.backends.native.convolution import convolution_steps
from sightd.backends.native.loops import Nests
from sightd.backends.native.sliding import sliding_step
from sightd.backends.native.steps import FLOAT_BYTES, Plan, Step, Table, Target, divide_up
from sightd.backends.planning.fp16 import CONVERT, with_halves
from sightd.backends.planning.layout import Addressing, addressed, borders, parts, plan_homes, reshaping_copy
from sightd.backends.planning.views import CHANNEL_LAST, Buffer, Order, View, usual_order, with_fastest
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph
from sightd.graph.symbolic import show

_ONE = ops.Weights.of(np.ones(1, np.float32))


def lower(graph: SizedGraph, threads: int, single: Table, half: Table | None = None) -> Plan:
    graph, halves = with_halves(graph) if half else (graph, set())
    return _Lowering(graph, Target(single, threads), Target(half or single, threads), halves).plan()


def _callers(shape: Shape, order: Order | None = None) -> View:
    view = View.new(shape, order or range(len(shape)), value_bytes=FLOAT_BYTES)
    return replace(view, buffer=Buffer(0, FLOAT_BYTES))


def _kept_as_words(graph: SizedGraph) -> set[str]:
    """The quantized tensors that only the integer matrix kernel reads. The others hold whole floats."""
    names = {
        node.output
        for node in graph.nodes
        if isinstance(op := node.op, ops.Quantize)
        or (isinstance(op, ops.Conv) and op.output_scale and (op.groups == 1 or not multiplies_words(op)))
    }
    for node in graph.nodes:
        reads_words = isinstance(op := node.op, ops.Conv) and multiplies_words(op) and op.groups == 1
        names -= set(node.inputs[1:] if reads_words else node.inputs)
    return names - set(graph.outputs)


class _Lowering:
    def __init__(self, graph: SizedGraph, single: Target, half: Target, halves: Collection[str]) -> None:
        self._graph = graph
        self._single, self._half, self._halves = single, half, halves
        self._steps: list[Step] = []
        self._words = _kept_as_words(graph)
        self._views = plan_homes(graph, lambda name: self._target_for(name).table.value_bytes)
        self._views |= {name: self._new_words(name) for name in self._words}

    def plan(self) -> Plan:
        source, chains = self._views[self._graph.input], dict[str, Chain]()
        for chain in find_chains(self._graph, self._words, self._single.threads):
            chains |= {node.output: chain for node in chain if node}
        for node in self._graph.nodes:
            self._target, done = self._target_for(node.output), len(self._steps)
            self._nests = Nests(self._target)
            if node.output not in chains:
                self._lower(node)
            elif node is ((chain := chains[node.output]).after or chain.depthwise):
                self._steps.append(self._chain(chain))
                node = chain.depthwise
            self._steps[done:] = (self._titled(step, node) for step in self._steps[done:])

        nests, shapes = Nests(self._single), self._graph.shapes
        inputs: dict[Order, Step] = {
            order: replace(nests.transfer(_callers(source.shape, order), source), layer=self._graph.input)
            for order in ((0, 1, 2), CHANNEL_LAST)
        }
        outputs = {
            name: (shapes[name], replace(nests.transfer(self._views[name], _callers(shapes[name])), layer=name))
            for name in self._graph.outputs
        }
        return Plan(source.shape, inputs, tuple(self._steps), outputs)

    def _target_for(self, name: str) -> Target:
        return self._half if name in self._halves else self._single

    def _titled(self, step: Step, node: Node[ops.Op]) -> Step:
        work = replace(step.work, shape=step.work.shape or show(self._graph.shapes[node.output][::-1]))
        return replace(step, layer=node.name, work=work)

    def _lower(self, node: Node[ops.Op]) -> None:
        if isinstance(node.op, Addressing):
            self._views[node.output] = self._address(node.op, node)
        elif isinstance(node.op, ops.Constant):
            shape, table = node.op.values.shape, self._target.table
            values = partial(packing.plain, node.op.values, table, tuple(usual_order(shape)))
            self._views[node.output] = View.new(shape, None, values, value_bytes=table.value_bytes)
        else:
            # A list first, since preparing an input may add a copy, which must come before.
            self._steps += list(self._compute(node.op, node))

    def _chain(self, chain: Chain) -> Step:
        before, middle, after = (self._conv_job(link) if link else None for link in chain)
        assert middle is not None
        return chain_step(before, middle, after)

    def _address(self, op: Addressing, node: Node[ops.Op]) -> View:
        source = self._views[node.inputs[0]]
        if view := addressed(op, source):
            return view
        view, as_source = reshaping_copy(source, self._graph.shapes[node.output])
        self._steps.append(self._nests.copy(source, as_source))
        return view

    def _compute(
        self, op: ops.Computation | ops.Take | ops.Concat | ops.Pad | ops.Upsample, node: Node[ops.Op]
    ) -> Iterator[Step]:
        nests, output, inputs = self._nests, self._views[node.output], [self._views[name] for name in node.inputs]
        source = inputs[0]
        if op is CONVERT:
            yield Nests(self._half).convert(source, output)
            return
        if isinstance(op, ops.Activation):
            yield nests.activate(op, source, output)
            return
        match op:
            case ops.Conv():
                yield from convolution_steps(self._conv_job(node))
            case ops.MaxPool(window):
                lowest = float(np.finfo(f"f{output.buffer.value_bytes}").min)
                yield sliding_step("max_pool", window, self._grid(node.inputs[0]), output, lowest, self._target)
            case ops.Quantize(scale):
                as_words = node.output in self._words
                yield nests.to_words(scale, 1, source, output) if as_words else nests.quantize(scale, source, output)
            case ops.Math():
                yield nests.math(op, source, output)
            case ops.Binary():
                yield nests.binary(op, source, inputs[1], output)
            case ops.Reduce():
                yield nests.reduce(op, source, output)
            case ops.Softmax():
                yield nests.softmax(op, source, output)
            case ops.MatMul():
                yield nests.matmul(self._along(source, len(source.shape) - 1), inputs[1], output)
            case ops.Resample():
                yield nests.resample(op, source, output)
            case ops.Take(axis) if len(inputs) > 1 or output.unit_axis == axis:
                yield nests.pick(op, [self._along(view, axis) for view in inputs], output)
            case ops.Take(axis, indices):
                yield nests.resample(
                    ops.Resample(axis, indices[:, None], np.ones((len(indices), 1), np.float32)), source, output
                )
            case ops.Upsample():
                yield nests.upsample(op, source, output)
            case ops.Concat() | ops.Pad():
                places = parts(op, output, [view.shape for view in inputs])
                yield from (
                    nests.copy(view, place) for view, place in zip(inputs, places, strict=True) if view != place
                )
                if isinstance(op, ops.Pad):
                    yield from (nests.fill(op.value, border) for border in borders(op, output))
            case _:
                assert_never(op)

    def _conv_job(self, node: Node[ops.Op]) -> ConvJob:
        op, name = node.op, node.inputs[0]
        assert isinstance(op, ops.Conv)
        if multiplies_words(op) and name not in self._words:
            source = self._new_words(name, op.groups)
            self._steps.append(self._nests.to_words(_ONE, op.groups, self._views[name], source))
        else:
            source = self._grid(name)
        residual = self._grid(node.inputs[1]) if len(node.inputs) > 1 else None
        return ConvJob(op, source, self._views[node.output], residual, self._target, node.output in self._words)

    def _new_words(self, name: str, groups: int = 1) -> View:
        (channels, height, width), table = self._graph.shapes[name], self._single.table
        words = groups * divide_up(channels // groups, table.word_values)
        return View.new((words, height, width), value_bytes=table.value_bytes)

    def _copied(self, source: View, copy: View) -> View:
        self._steps.append(self._nests.copy(source, copy))
        return copy

    def _grid(self, name: str) -> View:
        if not (view := self._views[name]).pixel_stride:
            self._views[name] = self._copied(view, view.another(view.shape))
        return self._views[name]

    def _along(self, view: View, axis: int) -> View:
        """With the axis as its fastest."""
        return (
            view
            if view.strides[axis] <= 1
            else self._copied(view, view.another(view.shape, with_fastest(view.order, axis)))
        )
