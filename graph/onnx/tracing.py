"""Runs a file's nodes on shapes and constants, and records the engine's operators that compute the rest."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt
from sightd.core.records import Shape, Size
from sightd.graph import ops
from sightd.graph.model import Node
from sightd.graph.onnx import arithmetic, indexing, matrices, quantized, sampling, sliding
from sightd.graph.onnx.calls import Call, UnsupportedError
from sightd.graph.onnx.file import Body, OnnxFile, OnnxNode
from sightd.graph.onnx.inputs import Picture, side_input
from sightd.graph.onnx.values import FLOAT, Value, without_batch
from sightd.graph.output_shapes import output_shape
from sightd.graph.passes import drop_unused
from sightd.graph.symbolic import ShapeError, Tensor, show

CONVERTERS = {
    kind: convert
    for module in (arithmetic, indexing, matrices, quantized, sampling, sliding)
    for kind, convert in module.CONVERTERS.items()
}
_MAX_LISTED = 20
# The backends loop over six axes, of which all but a plain copy may need one for themselves.
_MAX_AXES = 6
# These move values, or pick among them, and so leave quantized ones on their levels.
_KEEPS_LEVELS = ops.Slice | ops.Reshape | ops.Permute | ops.Take | ops.Upsample | ops.MaxPool
_TO_WHOLE_NUMBERS = ops.Math("trunc"), ops.Math("floor")


def needed_nodes(nodes: Sequence[OnnxNode], outputs: Iterable[str]) -> list[OnnxNode]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            kept.append(node)
            needed.update(node.reads())
    return kept[::-1]


def check_supported(file: OnnxFile, nodes: Sequence[OnnxNode]) -> None:
    """Reports all unknown operators at once, each with its first node."""
    missing = {node.kind: node for node in reversed(nodes) if node.kind not in CONVERTERS and node.kind != "If"}
    lines = [f"{file.path}: {node.name}: unsupported operator: {kind}" for kind, node in sorted(missing.items())]
    if lines:
        raise ModelError("\n".join(lines[:_MAX_LISTED]))


class Trace:
    def __init__(self, file: OnnxFile, picture: Picture, size: Size, outputs: Sequence[str]) -> None:
        self._file, self._size, self._picture = file, size, picture.name
        self._nodes: dict[str, Node[ops.Op]] = {}
        self._reshapes: dict[tuple[str, Shape], Tensor] = {}
        self._levels: dict[str, ops.Op] = {}
        self._names = {picture.name: picture.name}
        self._exact: set[str] = set()
        self._folded = 0
        self.shapes: dict[str, Shape] = {}

        nodes = needed_nodes(file.body.nodes, outputs)
        check_supported(file, nodes)
        self._node = OnnxNode("input", picture.name, (), (picture.name,), {})
        shape = picture.channels, size[1], size[0]
        image = Value((1, *shape), FLOAT, Tensor(picture.name, shape, self._emit))
        self._values = {picture.name: image.transpose(0, 2, 3, 1) if picture.channels_last else image}
        with np.errstate(all="ignore"):
            try:
                self._run(replace(file.body, nodes=tuple(nodes)))
                for name in outputs:
                    self._name_output(name, outputs)
            except UnsupportedError as form:
                raise self._error(f"unsupported operator: {self._node.kind} {form}") from None
            except ShapeError as error:
                raise self._error("{}: {} at input size {}x{}".format(self._node.kind, error, *size), "size") from None
            except (ValueError, TypeError, IndexError, KeyError, ArithmeticError) as cause:
                # NumPy and unpacking are what notice that a node's constants do not fit each other.
                raise self._error(
                    f"its inputs and attributes do not fit a {self._node.kind} ({cause})", "size"
                ) from None

        def named(name: str) -> str:
            return self._names.get(name, name)

        renamed = [
            replace(node, inputs=tuple(map(named, node.inputs)), output=named(node.output))
            for node in self._nodes.values()
        ]
        self.nodes = drop_unused(renamed, outputs)
        self.shapes = {named(name): shape for name, shape in self.shapes.items()}

    def _error(self, problem: str, setting: str = "") -> ModelError:
        return ModelError(f"{self._file.path}: {self._node.name}: {problem}", setting)

    def _value(self, name: str) -> Value:
        if name not in self._values:
            if not (entry := next((entry for entry in self._file.inputs if entry.name == name), None)):
                raise self._error(f"the tensor {excerpt(name)} is needed, but no earlier node writes it")
            self._values[name] = side_input(self._file, entry, self._size)
        return self._values[name]

    def _run(self, body: Body) -> None:
        self._values.update(body.constants)
        for node in body.nodes:
            self._node = node
            inputs = [self._value(name) if name else None for name in node.inputs]
            call = Call(node, inputs, self._file.opset, self._emit, str(self._file.path))
            results = self._branch(call) if node.kind == "If" else CONVERTERS[node.kind](call)
            for name, value in zip(node.outputs, [results] if isinstance(results, Value) else results, strict=False):
                if name:
                    self._record(name, value)

    def _branch(self, call: Call) -> list[Value]:
        body = call.attribute("then_branch" if call[0].array().item() else "else_branch", Body)
        check_supported(self._file, body.nodes)
        outer = dict(self._values)
        self._run(body)
        results = list(map(self._value, body.outputs))
        self._node, self._values = call.node, outer
        self._names = {tensor: name for tensor, name in self._names.items() if name in outer}
        return results

    def _record(self, name: str, value: Value) -> None:
        if name in self._values:
            raise self._error(f"writes the tensor {excerpt(name)} a second time")
        self._values[name] = value
        if isinstance(value.source, Tensor):
            if value.source.shape == without_batch(value.shape):
                self._names.setdefault(value.source.name, name)
        elif not value.deferred and self._node.kind not in ("Constant", "Identity"):
            self._folded += value.size
            if self._folded > limits.MAX_TENSOR_VALUES:
                raise self._error(f"the constants pass the limit of {limits.MAX_TENSOR_VALUES:,} values here")

    def _name_output(self, name: str, outputs: Collection[str]) -> None:
        if name == self._picture:
            return
        value = self._value(name)
        tensor = value.tensor(self._emit, without_batch(value.shape))
        if (taken := self._names.get(tensor.name)) != name and (taken in outputs or taken == self._picture):
            tensor = tensor.apply(ops.Identity())
        self._names[tensor.name] = name

    def _emit(self, op: ops.Op, inputs: tuple[Tensor, ...]) -> Tensor:
        names = tuple(tensor.name for tensor in inputs)
        if isinstance(op, ops.Reshape) and (names[0], op.shape) in self._reshapes:
            return self._reshapes[names[0], op.shape]
        if isinstance(op, ops.Quantized) and self._levels.get(names[0]) == op:
            return inputs[0]
        # Some of what is recorded is never read, and is dropped at the end.
        if len(self._nodes) >= 4 * limits.MAX_OPERATORS:
            raise self._error(f"the graph passes the limit of {limits.MAX_OPERATORS:,} operators here")
        shape = output_shape(op, [tensor.shape for tensor in inputs])
        is_view = isinstance(op, ops.Reshape | ops.Permute)
        for sides in (shape, *(tensor.shape for tensor in inputs)):
            if sum(side > 1 or isinstance(op, ops.MatMul) for side in sides) > _MAX_AXES - (not is_view):
                raise UnsupportedError(f"on as many axes as {show(sides)}")

        tensor = Tensor(f"{self._node.name} (part {len(self._nodes)})", shape, self._emit)
        # Indices and levels must be exact, so they and all that follows from them stay out of fp16.
        if isinstance(op, ops.TopK | ops.Quantized) or op in _TO_WHOLE_NUMBERS or self._exact.intersection(names):
            self._exact.add(tensor.name)
        # The squares in a normalisation would overflow it.
        needs_fp32 = tensor.name in self._exact or (op == ops.Binary("mul") and names[0] == names[1])
        self._nodes[tensor.name] = Node(self._node.name, op, names, tensor.name, str(self._file.path), needs_fp32)
        self.shapes[tensor.name] = shape
        if isinstance(op, ops.Reshape):
            self._reshapes[names[0], op.shape] = tensor
        if isinstance(op, ops.Quantized) or (isinstance(op, _KEEPS_LEVELS) and names[0] in self._levels):
            self._levels[tensor.name] = op if isinstance(op, ops.Quantized) else self._levels[names[0]]
        return tensor
