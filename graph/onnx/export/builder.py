"""Collects the nodes and constants of an ONNX file."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper


class Builder:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.layer = ""
        """The name that the next nodes are called after."""
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add(self, kind: str, *inputs: str | float, **attributes: Any) -> str:
        """Adds a node, and returns the name of its result. Numbers become constants."""
        return self.add_many(kind, 1, *inputs, **attributes)[0]

    def add_many(self, kind: str, results: int, *inputs: str | float, **attributes: Any) -> list[str]:
        name = f"{self.layer}/{kind}_{len(self._nodes)}"
        names = [f"{name}:{index}" for index in range(results)]
        operands = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._nodes.append(helper.make_node(kind, operands, names, name, **attributes))
        return names

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"/constant_{len(self._constants)}"))
        return str(self._constants[-1].name)

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def floats(self, x: str) -> str:
        return self.add("Cast", x, to=onnx.TensorProto.FLOAT)

    def whole(self, x: str) -> str:
        return self.add("Cast", x, to=onnx.TensorProto.INT64)

    def finish(self, names: dict[str, str]) -> tuple[Sequence[onnx.NodeProto], Sequence[onnx.TensorProto]]:
        """Gives the outputs their new names, and returns what they need."""
        nodes, needed = self._needed(names)
        for node in nodes:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        return nodes, [constant for constant in self._constants if constant.name in needed]

    def _needed(self, outputs: Collection[str]) -> tuple[list[onnx.NodeProto], set[str]]:
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], needed
