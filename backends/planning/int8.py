"""Stores each tensor that lies on levels as 8 bits, and converts where those meet floats.

Whatever is computed from one such tensor, value by value, has 256 possible results. If it is rounded again, it becomes
a table, which the step that writes the tensor applies where it can.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.backends.numpy.operators import function_for
from sightd.backends.planning.fp16 import CONVERT
from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.int8 import WHOLE_NUMBERS, levels_of, tensor_levels
from sightd.graph.model import SizedGraph
from sightd.graph.passes import drop_unused
from sightd.graph.rewriting import OpNode, RewriteContext, rewrite

ALL_LEVELS = np.arange(-128, 128)
_ROUNDED_IN_ONE_STEP = ops.Binary("add"), ops.Binary("mul")


@dataclass(frozen=True, eq=False)
class Int8Tensor:
    levels: ops.Quantized
    rounding: ops.ToLevels | None = None
    """How its node rounds, if that computes floats."""
    table: NDArray[np.int8] | None = None
    """What its node then makes of each of `ALL_LEVELS`."""
    is_rough: bool = False
    """Whether floats stand in for integer sums, so that a near tie may round either way."""


class _Function(NamedTuple):
    """A tensor that depends on an int8 one alone, and its value for each of that one's levels."""

    source: str
    values: Floats


def convert_to_int8(
    graph: SizedGraph, prefers_floats: Callable[[OpNode], bool] = lambda _: False
) -> tuple[SizedGraph, dict[str, Int8Tensor]]:
    """Takes a graph from `with_integer_sums`, and returns it with conversions, and its int8 tensors.

    `CONVERT` then dequantizes. `Quantize` and `Quantized` quantize floats, or apply their table to an int8 tensor.
    `prefers_floats` is asked about each integer convolution whose weights can be read as floats.
    """
    if not (levels := tensor_levels(graph)):
        return graph, {}
    converter = _Converter(graph, levels, prefers_floats)
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            converter.add(node)
    tensors = converter.tensors

    def fuse_table(node: OpNode, context: RewriteContext) -> OpNode | None:
        if (tensor := tensors.get(node.output)) and tensor.table is not None:
            writer = context.single_use_writer(node.inputs[0])
            if writer and (source := tensors[writer.output]).rounding and source.table is None:
                tensors[node.output] = replace(tensor, rounding=source.rounding, is_rough=source.is_rough)
                return writer
        return None

    graph = replace(graph, nodes=drop_unused(converter.nodes, graph.outputs), shapes=converter.shapes)
    return rewrite(graph, fuse_table), tensors


def _as_int8(name: str) -> str:
    return f"{name} int8"


class _Converter:
    """Writes each tensor as floats, and also as int8 if it can be. What nothing reads is dropped afterwards."""

    def __init__(
        self, graph: SizedGraph, levels: dict[str, ops.Quantized], prefers_floats: Callable[[OpNode], bool]
    ) -> None:
        self.nodes: list[OpNode] = []
        self.shapes = dict(graph.shapes)
        self.tensors: dict[str, Int8Tensor] = {}
        self._levels, self._prefers_floats, self._uses = levels, prefers_floats, graph.use_counts()
        self._writers = {node.output: node for node in graph.nodes}
        self._functions: dict[str, _Function] = {}

    def add(self, node: OpNode) -> None:
        if isinstance(node.op, ops.Conv):
            self._convolve(node.op, node)
        elif isinstance(node.op, ops.ToLevels):
            self._round(node.op, node)
        elif node.output in self._levels:
            self._store(node, node.inputs, Int8Tensor(self._levels[node.output]))
        else:
            self.nodes.append(node)
            if function := self._function_of(node):
                self._functions[node.output] = function

    def _store(self, node: OpNode, int8_inputs: tuple[str, ...], tensor: Int8Tensor) -> None:
        name, levels = _as_int8(node.output), tensor.levels
        self.tensors[name], self.shapes[name] = tensor, self.shapes[node.output]
        self.nodes.append(replace(node, inputs=tuple(map(_as_int8, int8_inputs)) or node.inputs, output=name))
        self.nodes.append(replace(node, op=CONVERT, inputs=(name,)))
        values = (ALL_LEVELS - levels.zero_point).astype(np.float32) * np.float32(levels.scale)
        self._functions[node.output] = _Function(node.output, values)

    def _convolve(self, op: ops.Conv, node: OpNode) -> None:
        if op.input_levels and self._prefers_floats(node):
            self._convolve_floats(replace(op, input_levels=None, output_levels=None), node, op.output_levels)
            if op.output_levels:
                self.tensors[_as_int8(node.output)] = Int8Tensor(op.output_levels, op.output_levels, is_rough=True)
        elif op.is_integer:
            if _as_int8(source := node.inputs[0]) not in self.tensors:
                # These are ncnn's whole numbers, after a ReLU.
                self.shapes[source := f"{node.output} input"] = self.shapes[node.inputs[0]]
                self._round(WHOLE_NUMBERS, replace(node, op=WHOLE_NUMBERS, output=source))
            if op.rounding:
                self._store(node, (source,), Int8Tensor(levels_of(op.rounding), op.rounding))
            else:
                self.nodes.append(replace(node, inputs=(_as_int8(source),)))
        elif node.output in self._levels:
            self._convolve_floats(replace(op, activation=None), node, self._levels[node.output])
        else:
            self.nodes.append(node)

    def _convolve_floats(self, op: ops.Conv, node: OpNode, levels: ops.Quantized | None) -> None:
        name = f"{node.output} unrounded" if levels else node.output
        self.shapes[name] = self.shapes[node.output]
        self.nodes.append(replace(node, op=op, output=name))
        if levels:
            self._round(levels, replace(node, op=levels, inputs=(name,)))

    def _round(self, op: ops.ToLevels, node: OpNode) -> None:
        levels, writer = levels_of(op), self._writers.get(node.inputs[0])
        if function := self._function_of(node):
            table = np.nan_to_num(np.rint(function.values / np.float32(levels.scale))) + levels.zero_point
            self._store(node, (function.source,), Int8Tensor(levels, table=table.astype(np.int8)))
            # A tensor with several readers is worth storing. Past any other, one table can do the work of two.
            if self._uses[node.output] == 1:
                self._functions[node.output] = function
        elif (
            isinstance(op, ops.Quantized)
            and writer
            and writer.op in _ROUNDED_IN_ONE_STEP
            and all(name in self._levels for name in writer.inputs)
        ):
            self._store(replace(writer, output=node.output), writer.inputs, Int8Tensor(levels, op))
        else:
            self._store(node, (), Int8Tensor(levels, op))

    def _function_of(self, node: OpNode) -> _Function | None:
        if not isinstance(node.op, ops.Activation | ops.Quantize | ops.Math | ops.Binary):
            return None
        sources = {self._functions[name].source for name in node.inputs if name in self._functions}
        if len(sources) != 1:
            return None
        operands = []
        for name in node.inputs:
            writer = self._writers.get(name)
            if name in self._functions:
                operands.append(self._functions[name].values)
            elif writer and isinstance(writer.op, ops.Constant) and writer.op.values.size == 1:
                operands.append(writer.op.values.read().ravel())
            else:
                return None
        return _Function(sources.pop(), function_for(node.op, ALL_LEVELS.shape)(*operands))
