"""Writes a graph in the forms that PyTorch exports, since those are what engines know how to fuse.

Every tensor gains a leading batch axis. `Quantized` and weights with levels are written in the QDQ form.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, assert_never

import numpy as np
import onnx
from onnx import helper

from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.composites.sliding import with_explicit_padding
from sightd.graph.model import Node, SizedGraph
from sightd.graph.onnx.export import formulas
from sightd.graph.onnx.export.builder import Builder
from sightd.graph.onnx.export.sizes import (
    KnownLengths,
    Lengths,
    SizeBoundError,
    require_same,
    require_same_layers,
    varies,
)
from sightd.graph.output_shapes import with_side
from sightd.graph.symbolic import Tensor

# The older that a file is, the more engines load it. Mish came late.
_OPSET, _OPSET_OF_MISH, _IR_VERSION = 13, 18, 8
_REDUCTIONS = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}
_TO_THE_END = np.iinfo(np.int64).max


def export_onnx(
    graph: SizedGraph, others: Sequence[SizedGraph] = (), stride: int | None = None, *, pins_size: bool = False
) -> bytes:
    """Takes a graph that has not been fused.

    `others` are the same graph at other sizes. With them the file leaves its input's sides free, or else
    `SizeBoundError` is raised. `stride` is the step of the sizes that suit it.
    With `pins_size`, the file fails at any other size, even in an engine that ignores the declared one, as ours does.
    """
    model = _Writer([graph, *others]).model(pins_size)
    # The keys are those of Ultralytics' exports.
    metadata = {"imgsz": str(list(graph.size[::-1]))} | ({"stride": str(stride)} if stride else {})
    helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


class _Writer:
    def __init__(self, graphs: Sequence[SizedGraph]) -> None:
        self._graphs, self._graph = graphs, graphs[0]
        require_same_layers(graphs)
        self._writers = [{node.output: node for node in graph.nodes} for graph in graphs]
        used = [node.op.activation if isinstance(node.op, ops.Conv) else node.op for node in self._graph.nodes]
        self._is_quantized = any(isinstance(op, ops.Quantized) for op in used)
        self._b = Builder(_OPSET_OF_MISH if ops.Mish() in used else _OPSET)
        self._lengths = KnownLengths(self._b)
        self._names = {self._graph.input: self._graph.input}

    def model(self, pins_size: bool) -> onnx.ModelProto:
        graph, b = self._graph, self._b
        if pins_size:
            self._names[graph.input] = b.add("Expand", graph.input, b.integers(1, *graph.shapes[graph.input]))
        self._lengths.note(graph.input, self._sides(graph.input))
        for node in graph.nodes:
            if node.output not in self._names:
                b.layer = node.name
                self._names[node.output] = self._convert(node, [self._names[name] for name in node.inputs])
            self._lengths.note(self._names[node.output], self._sides(node.output))
        nodes, constants = b.finish({self._names[name]: name for name in graph.outputs})
        inputs, outputs = ([self._declared(name) for name in names] for names in ([graph.input], graph.outputs))
        body = helper.make_graph(nodes, "model", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", b.opset)]
        return helper.make_model(body, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="sightd")

    def _declared(self, name: str) -> onnx.ValueInfoProto:
        sides = [f"{name}_{axis}" if varies(side) else side[0] for axis, side in enumerate(self._sides(name), 1)]
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, *sides])

    def _sides(self, tensor: str) -> list[Lengths]:
        return list(zip(*(graph.shapes[tensor] for graph in self._graphs), strict=True))

    def _cases(self, node: Node[ops.Op]) -> list[tuple[Any, Shape]]:
        """Returns the node's operator and its first input's shape, at each size."""
        shapes = (graph.shapes[(*node.inputs, node.output)[0]] for graph in self._graphs)
        return [(writers[node.output].op, shape) for writers, shape in zip(self._writers, shapes, strict=True)]

    def _convert(self, node: Node[ops.Op], inputs: list[str]) -> str:
        op, b = node.op, self._b
        if isinstance(op, ops.Activation):
            return formulas.activation(b, op, *inputs)
        match op:
            case ops.Conv(quantization=None):
                arrays = (formulas.weights(b, stored) for stored in (op.weights, op.bias) if stored)
                y = b.add("Conv", *inputs, *arrays, group=op.groups, **self._window(node))
                return formulas.activation(b, op.activation, y) if op.activation else y
            case ops.Conv() | ops.Quantize():
                raise node.error("ncnn's int8 layers cannot be written as ONNX")
            case ops.MaxPool():
                return b.add("MaxPool", *inputs, **self._window(node))
            case ops.Math(function):
                return formulas.unary(b, function, *inputs)
            case ops.Binary(combination):
                return formulas.binary(b, combination, *inputs)
            case ops.Reduce(fold, axis):
                return self._reduce(fold, axis, *inputs)
            case ops.Concat(axis) | ops.Softmax(axis):
                return b.add(type(op).__name__, *inputs, axis=axis + 1)
            case ops.MatMul() | ops.Identity():
                return b.add(type(op).__name__, *inputs)
            case ops.TopK(axis, count):
                return b.floats(b.add_many("TopK", 2, *inputs, b.integers(count), axis=axis + 1)[1])
            case ops.Gather(axis):
                return self._gather(node, axis, *inputs)
            case ops.Upsample(factor):
                return b.add("Resize", *inputs, "", b.constant([1, 1, *factor]), **_RESIZES[0])
            case ops.Resample() | ops.Take():
                return self._resize(node, op.axis) or self._pick(node, op, *inputs)
            case ops.Slice():
                return self._slice(node, op, *inputs)
            case ops.Pad(amounts, value):
                before, after = zip((0, 0), *amounts, strict=True)
                return b.add("Pad", *inputs, b.integers(*before, *after), value)
            case ops.Permute(axes):
                return b.add("Transpose", *inputs, perm=[0, *(axis + 1 for axis in axes)])
            case ops.Reshape():
                return self._reshape(inputs[0], self._sides(node.output))
            case ops.Constant():
                return self._constant(node)
            case _:
                assert_never(op)

    def _reshape(self, x: str, sides: Sequence[Lengths]) -> str:
        return self._b.add("Reshape", x, self._lengths.shape(sides, infers_one=True))

    def _constant(self, node: Node[ops.Op]) -> str:
        first, *_ = arrays = [op.values.read() for op, _ in self._cases(node)]
        if all(np.array_equal(array, first, equal_nan=True) for array in arrays):
            return self._b.add("Identity", self._b.constant(first[None]))
        if any(array.size > 1 for array in arrays):
            raise SizeBoundError
        return self._reshape(self._lengths.number([array.item() for array in arrays]), self._sides(node.output))

    def _reduce(self, fold: ops.Fold, axis: int, x: str) -> str:
        if fold == "add" or self._b.opset >= _OPSET_OF_MISH:
            return self._b.add(_REDUCTIONS[fold], x, self._b.integers(axis + 1))
        return self._b.add(_REDUCTIONS[fold], x, axes=[axis + 1])

    def _window(self, node: Node[ops.Op]) -> dict[str, Any]:
        """Sizing has turned each rounding into padding, so this looks for the one that explains it at every size."""
        cases = [(op.window, Tensor("", shape, NotImplemented)) for op, shape in self._cases(node)]
        least = ops.Padding(*map(min, zip(*(window.padding for window, _ in cases), strict=True)))
        stated = replace(cases[0][0], padding=least)
        pads = {"pads": (least.top, least.left, least.bottom, least.right)}
        roundings: dict[ops.Rounding, dict[str, Any]] = {
            "floor": pads,
            "same_upper": {"auto_pad": "SAME_UPPER"},
            "same_lower": {"auto_pad": "SAME_LOWER"},
        }
        if isinstance(node.op, ops.MaxPool):
            roundings["ceil"] = pads | {"ceil_mode": 1}
        for rounding, attributes in roundings.items():
            if all(with_explicit_padding(replace(stated, rounding=rounding), x) == window for window, x in cases):
                return {
                    "kernel_shape": stated.kernel,
                    "strides": stated.stride,
                    "dilations": stated.dilation,
                } | attributes
        raise SizeBoundError

    def _gather(self, node: Node[ops.Op], axis: int, x: str, indices: str) -> str:
        """ONNX does not broadcast the other axes."""
        b, sides, (source, picks) = self._b, self._sides(node.output), map(self._sides, node.inputs)
        if all(max(side) == 1 for side in picks[:axis] + picks[axis + 1 :]):
            return b.add("Gather", x, b.whole(b.add("Reshape", indices, b.integers(-1))), axis=axis + 1)
        if source != (whole := [*sides[:axis], source[axis], *sides[axis + 1 :]]):
            x = b.add("Expand", x, self._lengths.shape(whole))
        indices = b.whole(indices) if picks == sides else b.add("Expand", b.whole(indices), self._lengths.shape(sides))
        return b.add("GatherElements", x, indices, axis=axis + 1)

    def _slice(self, node: Node[ops.Op], op: ops.Slice, x: str) -> str:
        """Slices that share out a tensor become one Split."""
        b, lengths = self._b, self._sides(node.inputs[0])[op.axis]
        parts = sorted(
            (other.op.start, other.op.stop, other.output)
            for other in self._graph.nodes
            if isinstance(other.op, ops.Slice) and (other.inputs, other.op.axis) == (node.inputs, op.axis)
        )
        starts, stops, tensors = zip(*parts, strict=True)
        if not varies(lengths) and (*starts, lengths[0]) == (0, *stops):
            sizes = b.constant(np.subtract(stops, starts), np.int64)
            self._names.update(zip(tensors, b.add_many("Split", len(parts), x, sizes, axis=op.axis + 1), strict=True))
            return self._names[node.output]
        bounds = zip(*((case.start, case.stop) for case, _ in self._cases(node)), strict=True)
        return b.add("Slice", x, *(b.integers(_bound(places, lengths)) for places in bounds), b.integers(op.axis + 1))

    def _pick(self, node: Node[ops.Op], op: ops.Take | ops.Resample, x: str) -> str:
        require_same([case for case, _ in self._cases(node)])
        b, (channels, *grid) = self._b, self._sides(node.inputs[0])
        # Engines fuse a shuffle of floats that is written with a Transpose. Read back, it would be a slower copy.
        if isinstance(op, ops.Take) and (op.axis, len(grid)) == (0, 2) and not self._is_quantized:
            for groups in (divisor for divisor in range(2, channels[0]) if channels[0] % divisor == 0):
                if np.array_equal(op.indices, np.arange(channels[0]).reshape(groups, -1).T.ravel()):
                    grouped = self._reshape(x, [(groups,), (channels[0] // groups,), *grid])
                    return self._reshape(b.add("Transpose", grouped, perm=[0, 2, 1, 3, 4]), [channels, *grid])
        if isinstance(op, ops.Take):
            return b.add("Gather", x, b.constant(op.indices, np.int64), axis=op.axis + 1)
        along = with_side((1,) * (len(grid) + 1), op.axis, -1)
        terms = (
            b.add(
                "Mul",
                b.add("Gather", x, b.constant(taps, np.int64), axis=op.axis + 1),
                b.constant(shares.reshape(along)),
            )
            for taps, shares in zip(op.indices.T, op.weights.T, strict=True)
        )
        return b.add("Sum", *terms)

    def _resize(self, node: Node[ops.Op], axis: int) -> str | None:
        """The two passes of a resize become one Resize."""
        if not (rule := self._resize_rule(node)):
            return None
        source = node.inputs[0]
        before = self._writers[0].get(source)
        if axis == 1 and before and self._resize_rule(before) == rule and self._cases(before)[0][0].axis == 2:
            source = before.inputs[0]
        b, x, sides = self._b, self._names[source], self._sides(node.output)
        scales = np.divide(sides, self._sides(source))
        if (scales == scales[:, :1].round()).all():
            return b.add("Resize", x, "", b.constant([1, *scales[:, 0]]), **rule)
        return b.add("Resize", x, "", "", self._lengths.shape(sides), **rule)

    def _resize_rule(self, node: Node[ops.Op]) -> dict[str, str] | None:
        if not isinstance(node.op, ops.Resample | ops.Take) or node.op.axis == 0 or len(self._sides(node.output)) != 3:
            return None
        fitting = (
            rule for rule in _RESIZES if all(_follows(rule, op, shape[op.axis]) for op, shape in self._cases(node))
        )
        return next(fitting, None)


_RESIZES = (
    {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    {"mode": "linear", "coordinate_transformation_mode": "half_pixel"},
    {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
)


def _follows(rule: dict[str, str], op: ops.Take | ops.Resample, old: int) -> bool:
    new = len(op.indices)
    places = {
        "asymmetric": np.floor(np.arange(new, dtype=np.float32) / np.float32(new / old)),
        "half_pixel": (np.arange(new) + 0.5) * old / new - 0.5,
        "align_corners": np.linspace(0, old - 1, new),
    }[rule["coordinate_transformation_mode"]]
    probe = np.random.default_rng(0).random(old)
    picked = probe[op.indices] if isinstance(op, ops.Take) else (probe[op.indices] * op.weights).sum(1)
    return np.allclose(picked, np.interp(places, np.arange(old), probe), atol=1e-4)


def _bound(places: Lengths, lengths: Lengths) -> int:
    """Returns a slice's bound, counted from whichever end it keeps its distance to."""
    if not varies(places):
        return places[0]
    if varies(from_end := [place - length for place, length in zip(places, lengths, strict=True)]):
        raise SizeBoundError
    return from_end[0] or _TO_THE_END
