"""Gives a graph its input size, and refuses a size or a graph whose shapes do not work out."""

import math
from dataclasses import fields, replace

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.graph import ops
from sightd.graph.composites.sliding import convolve, with_explicit_padding
from sightd.graph.model import Graph, Node, SizedGraph
from sightd.graph.output_shapes import output_shape
from sightd.graph.strides import check_pyramid, size_hint
from sightd.graph.strides import size_step as size_step
from sightd.graph.symbolic import AnyOp, Composite, ShapeError, Tensor


def with_size(graph: Graph, size: Size) -> SizedGraph:
    graph = graph.unsized
    width, height = size
    if min(size) < 1 or width * height > limits.MAX_INPUT_PIXELS:
        raise ModelError(f"the input size {width}x{height} must hold 1 to {limits.MAX_INPUT_PIXELS:,} pixels", "size")
    if graph.channels * height * width > limits.MAX_TENSOR_VALUES:
        raise ModelError(f"the input would hold more than the limit of {limits.MAX_TENSOR_VALUES:,} values")

    if graph.tracer:
        try:
            graph = replace(graph, nodes=graph.tracer.nodes(size, graph.outputs))
        except ModelError as error:
            raise ModelError(f"{error}{size_hint(graph, size) if error.setting else ''}", error.setting) from None

    sizing = _Sizing(graph, size)
    for node in graph.nodes:
        try:
            sizing.add(node)
        except ShapeError as error:
            raise node.error(f"{error} at input size {width}x{height}{size_hint(graph, size)}", "size") from None

    members = {field.name: getattr(graph, field.name) for field in fields(Graph)}
    shapes = {name: tensor.shape for name, tensor in sizing.tensors.items()}
    sized = SizedGraph(**{**members, "nodes": tuple(sizing.nodes)}, shapes=shapes, source=graph)
    comparisons = sum(
        math.prod((*shapes[node.output], *node.op.window.kernel))
        for node in sized.nodes
        if isinstance(node.op, ops.MaxPool)
    )
    if (operations := sized.operation_count() + comparisons) > limits.MAX_OPERATIONS:
        raise ModelError(
            f"at {width}x{height} a frame takes {operations:.1e} operations, "
            f"over the limit of {limits.MAX_OPERATIONS:.0e}; use a smaller size",
            "size",
        )
    check_pyramid(sized)
    return sized


class _Sizing:
    def __init__(self, graph: Graph, size: Size) -> None:
        self.nodes: list[Node[ops.Op]] = []
        self.tensors = {graph.input: Tensor(graph.input, (graph.channels, size[1], size[0]), self._emit)}

    def add(self, node: Node[AnyOp]) -> None:
        self._node, before = node, len(self.nodes)
        result = self._expand(node.op, *(self.tensors[name] for name in node.inputs))
        if len(self.nodes) == before or self.nodes[-1].output != result.name:
            result = result.apply(ops.Identity())
        self.nodes[-1] = replace(self.nodes[-1], output=node.output)
        self.tensors[node.output] = replace(self.tensors.pop(result.name), name=node.output)

    def _expand(self, op: AnyOp, *inputs: Tensor) -> Tensor:
        match op:
            case Composite():
                return op.expand(*inputs)
            case ops.Conv():
                return convolve(op, inputs[0])
            case ops.MaxPool(window):
                op = ops.MaxPool(with_explicit_padding(window, inputs[0]))
            case ops.Concat(axis) | ops.Softmax(axis):
                op = replace(op, axis=inputs[0].axis(axis))
        return self._emit(op, inputs)

    def _emit(self, op: ops.Op, inputs: tuple[Tensor, ...]) -> Tensor:
        node = self._node
        if len(self.nodes) >= limits.MAX_OPERATORS:
            raise node.error(f"the graph passes the limit of {limits.MAX_OPERATORS:,} operators here")
        is_int8 = self._gives_int8(op, any(tensor.is_int8 for tensor in inputs))
        # The space makes the name unique, since no name in a model file has one.
        name = f"{node.output} {len(self.nodes)}"
        self.tensors[name] = Tensor(name, output_shape(op, [tensor.shape for tensor in inputs]), self._emit, is_int8)
        self.nodes.append(
            Node(node.name, op, tuple(tensor.name for tensor in inputs), name, node.place, node.needs_fp32)
        )
        return self.tensors[name]

    def _gives_int8(self, op: ops.Op, reads_int8: bool) -> bool:
        if isinstance(op, ops.Conv) and op.quantization:
            return op.output_scale is not None
        if reads_int8 and not _passes_int8(op):
            raise self._node.error("works on floats, but the layer before it gives int8; quantise the model again")
        return reads_int8 or isinstance(op, ops.Quantize)


def _passes_int8(op: ops.Op) -> bool:
    if isinstance(op, ops.Pad):
        return op.value in range(-ops.INT8_LIMIT, ops.INT8_LIMIT + 1)
    return isinstance(op, ops.Identity | ops.Reshape | ops.Permute | ops.Take) or op == ops.Leaky(0)
