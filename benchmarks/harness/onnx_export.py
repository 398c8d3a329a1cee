"""A float graph as ONNX, in the forms that PyTorch exports, since those are what engines know how to fuse.

Batch norms are folded, shapes are static, and every tensor gains a leading batch axis.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from benchmarks.harness.job import CannotRunError
from sightd.backends.registry import prepared
from sightd.graph import ops
from sightd.graph.model import Node, SizedGraph

OPSET, IR_VERSION = 13, 7
_BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "max": "Max", "min": "Min"}


def export_onnx(graph: SizedGraph) -> onnx.ModelProto:
    if any(conv.quantization for _, conv in graph.convolutions()):
        raise CannotRunError("the ONNX export has no int8 layers")
    return _Export(prepared(graph)).model()


class _Export:
    def __init__(self, graph: SizedGraph) -> None:
        self._graph = graph
        self._writers = {node.output: node for node in graph.nodes}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = {graph.input: graph.input}

    def model(self) -> onnx.ModelProto:
        graph = self._graph
        for node in graph.nodes:
            if node.output not in self._names:
                self._names[node.output] = self._convert(node, [self._names[name] for name in node.inputs])
        final = {self._names[name]: name for name in graph.outputs}
        for written in self._nodes:
            written.input[:] = [final.get(name, name) for name in written.input]
            written.output[:] = [final.get(name, name) for name in written.output]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, *graph.shapes[name])) for name in names]
            for names in ([graph.input], graph.outputs)
        )
        nodes, constants = self._used()
        body = helper.make_graph(nodes, "model", inputs, outputs, constants)
        return helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)

    def _used(self) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """Without the first passes of resizes, which their second passes replace."""
        needed, used = set(self._graph.outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                used.append(node)
        return used[::-1], [constant for constant in self._constants if constant.name in needed]

    def _add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def _constant(self, values: ArrayLike, dtype: type = np.float32) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"/constant_{len(self._constants)}"))
        return self._constants[-1].name

    def _reshape(self, x: str, shape: Sequence[int]) -> str:
        return self._add("Reshape", x, self._constant([1, *shape], np.int64))

    def _convert(self, node: Node[ops.Op], inputs: list[str]) -> str:
        match op := node.op:
            case ops.Conv():
                arrays = (self._constant(stored.read()) for stored in (op.weights, op.bias) if stored)
                y = self._add("Conv", *inputs, *arrays, group=op.groups, **_window(op.window))
                return self._activate(op.activation, y) if op.activation else y
            case ops.MaxPool(window):
                return self._add("MaxPool", *inputs, **_window(window))
            case ops.Binary(function) if function in _BINARY:
                return self._add(_BINARY[function], *inputs)
            case ops.Concat(axis):
                return self._add("Concat", *inputs, axis=axis + 1)
            case ops.Upsample(factor):
                scales = self._constant([1, 1, *factor])
                rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return self._add("Resize", *inputs, "", scales, mode="nearest", **rule)
            case ops.Resample():
                return self._resize(node)
            case ops.Slice():
                return self._slice(node, op, *inputs)
            case ops.Take():
                return self._take(node, op, *inputs)
            case ops.Permute(axes):
                return self._add("Transpose", *inputs, perm=[0, *(axis + 1 for axis in axes)])
            case ops.Reshape():
                return self._reshape(*inputs, self._graph.shapes[node.output])
            case ops.Softmax(axis):
                return self._add("Softmax", *inputs, axis=axis + 1)
            case ops.Identity():
                return self._add("Identity", *inputs)
        return self._activate(op, inputs[0] if inputs else "")

    def _activate(self, op: ops.Op, x: str) -> str:
        match op:
            case ops.Leaky(slope):
                return self._add("LeakyRelu", x, alpha=float(slope)) if slope else self._add("Relu", x)
            case ops.Clip(low, high):
                return self._add("Clip", x, self._constant(low), self._constant(high))
            case ops.Sigmoid():
                return self._add("Sigmoid", x)
            case ops.Swish():
                return self._add("Mul", x, self._add("Sigmoid", x))
        raise CannotRunError(f"the ONNX export has no {type(op).__name__}")

    def _slice(self, node: Node[ops.Op], op: ops.Slice, x: str) -> str:
        """Slices that share out a tensor become one Split."""
        parts = sorted(
            (other.op.start, other.op.stop, other.output)
            for other in self._graph.nodes
            if isinstance(other.op, ops.Slice) and (other.inputs, other.op.axis) == (node.inputs, op.axis)
        )
        starts, stops, tensors = zip(*parts, strict=True)
        if (*starts, self._graph.shapes[node.inputs[0]][op.axis]) != (0, *stops):
            return self._add(
                "Slice", x, *(self._constant([bound], np.int64) for bound in (op.start, op.stop, op.axis + 1))
            )
        split = self._add("Split", x, self._constant(np.subtract(stops, starts), np.int64), axis=op.axis + 1)
        self._nodes[-1].output[:] = names = [f"{split}_{index}" for index in range(len(parts))]
        self._names.update(zip(tensors, names, strict=True))
        return self._names[node.output]

    def _take(self, node: Node[ops.Op], op: ops.Take, x: str) -> str:
        """A channel shuffle becomes Reshape, Transpose, Reshape."""
        channels, *grid = shape = self._graph.shapes[node.inputs[0]]
        if op.axis == 0 and len(grid) == 2:
            for groups in (divisor for divisor in range(2, channels) if channels % divisor == 0):
                if np.array_equal(op.indices, np.arange(channels).reshape(groups, -1).T.ravel()):
                    grouped = self._reshape(x, (groups, channels // groups, *grid))
                    return self._reshape(self._add("Transpose", grouped, perm=[0, 2, 1, 3, 4]), shape)
        return self._add("Gather", x, self._constant(op.indices, np.int64), axis=op.axis + 1)

    def _resize(self, node: Node[ops.Op]) -> str:
        """The two passes of a bilinear resize become one Resize."""
        if not self._is_linear_resize(node):
            raise CannotRunError("the ONNX export has only nearest and half-pixel bilinear resizing")
        source = node.inputs[0]
        before = self._writers.get(source)
        if before and self._is_linear_resize(before) and (before.op.axis, node.op.axis) == (2, 1):
            source = before.inputs[0]
        scales = np.divide(self._graph.shapes[node.output], self._graph.shapes[source])
        return self._add("Resize", self._names[source], "", self._constant([1, *scales]), mode="linear")

    def _is_linear_resize(self, node: Node[ops.Op]) -> bool:
        if not isinstance(op := node.op, ops.Resample) or len(shape := self._graph.shapes[node.inputs[0]]) != 3:
            return False
        old, new = shape[op.axis], len(op.indices)
        probe = np.random.default_rng(0).random(old)
        linear = np.interp((np.arange(new) + 0.5) * old / new - 0.5, np.arange(old), probe)
        return op.axis > 0 and np.allclose((probe[op.indices] * op.weights).sum(1), linear)


def _window(window: ops.Window) -> dict[str, Sequence[int]]:
    top, bottom, left, right = window.padding
    return {
        "kernel_shape": window.kernel,
        "strides": window.stride,
        "dilations": window.dilation,
        "pads": (top, left, bottom, right),
    }
