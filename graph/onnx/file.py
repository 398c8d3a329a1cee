"""Parses an ONNX file into plain records. Large arrays stay in their files, and are read when they are needed."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt, printable
from sightd.graph.onnx.schema import load_messages, require_onnx
from sightd.graph.onnx.values import FLOAT, Value
from sightd.graph.sniff import check_is_onnx
from sightd.graph.weights_file import WeightsFile

_STORED_TYPES = {
    1: "<f4", 2: "u1", 3: "i1", 4: "<u2", 5: "<i2", 6: "<i4", 7: "<i8", 9: "?", 10: "<f2", 11: "<f8", 12: "<u4",
    13: "<u8",
}  # fmt: skip
_LISTS = {
    1: ("float_data", "<f4"), 7: ("int64_data", "<i8"), 11: ("double_data", "<f8"), 12: ("uint64_data", "<u8"),
    13: ("uint64_data", "<u8"),
}  # fmt: skip
_BFLOAT16 = 16
_MIN_OPSET = 7
_OWN_DOMAINS = ("", "ai.onnx")
_MAX_HELD_BYTES = 4096


@dataclass(frozen=True, eq=False)
class OnnxNode:
    kind: str
    """The operator's name, after its domain unless that is the standard's."""
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    def reads(self) -> Iterator[str]:
        """Yields the names of its inputs, and of all that its branches read."""
        yield from filter(None, self.inputs)
        for body in (value for value in self.attributes.values() if isinstance(value, Body)):
            yield from body.outputs
            yield from (name for node in body.nodes for name in node.reads())


@dataclass(frozen=True)
class Body:
    nodes: tuple[OnnxNode, ...]
    constants: Mapping[str, Value]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class OnnxInput:
    name: str
    sides: tuple[int | None, ...]
    """A side that is left open is None."""
    dtype: np.dtype[Any] | None


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    opset: int
    inputs: tuple[OnnxInput, ...]
    body: Body
    metadata: Mapping[str, str]


def dtype_of(number: int) -> np.dtype[Any] | None:
    """Returns the type that stands for one of ONNX's numbered types. All floats become 32-bit ones."""
    if number not in _STORED_TYPES:
        return FLOAT if number == _BFLOAT16 else None
    return FLOAT if (dtype := np.dtype(_STORED_TYPES[number])).kind == "f" else dtype


def parse_onnx(path: Path) -> OnnxFile:
    check_is_onnx(path)
    messages = load_messages(require_onnx(f"reading {path}"))
    from google.protobuf.message import DecodeError

    file = WeightsFile(path, path)
    data = file.contents(limits.MAX_ONNX_BYTES)
    try:
        model = messages.ModelProto.FromString(data)
    except DecodeError:
        raise ModelError(f"{path} is cut short or damaged; copy or download it again") from None
    opset = max((entry.version for entry in model.opset_import if entry.domain in _OWN_DOMAINS), default=None)
    if opset is None or not model.graph.node or not model.graph.output:
        raise ModelError(f"{path} holds no whole graph; is it cut short?")
    if opset < _MIN_OPSET:
        raise ModelError(f"{path} has opset {opset}, and sightd reads {_MIN_OPSET} and later; export it again")
    if model.functions:
        raise ModelError(f"{path} defines functions of its own; expand them with onnx.inliner, or simplify the model")

    body = _Parser(path, file, data).body(model.graph)
    inputs = tuple(_input(entry) for entry in model.graph.input if _text(entry.name) not in body.constants)
    metadata = {_text(entry.key): _text(entry.value) for entry in model.metadata_props}
    return OnnxFile(path, opset, inputs, body, metadata)


def _text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _input(entry: Any) -> OnnxInput:
    kind = entry.type.tensor_type
    sides = tuple(side.dim_value if side.dim_value > 0 else None for side in kind.shape.dim)
    return OnnxInput(_text(entry.name), sides, dtype_of(kind.elem_type))


def _raw_bytes(tensor: Any) -> bytes:
    """Values may be listed as numbers instead, and 16-bit floats then as their bits."""
    if tensor.HasField("raw_data"):
        return bytes(tensor.raw_data)
    field, listed = _LISTS.get(tensor.data_type, ("int32_data", "<i4"))
    stored = "<u2" if tensor.data_type in (tensor.FLOAT16, _BFLOAT16) else _STORED_TYPES[tensor.data_type]
    return np.array(getattr(tensor, field), listed).astype(stored, copy=False).tobytes()


class _Parser:
    def __init__(self, path: Path, file: WeightsFile, data: bytes) -> None:
        self._path, self._file, self._data = path, file, data
        self._searched = self._nodes = self._values = 0
        self._data_files: dict[Path, WeightsFile] = {}

    def body(self, graph: Any) -> Body:
        self._nodes += len(graph.node)
        if self._nodes > limits.MAX_OPERATORS:
            raise ModelError(f"{self._path} has more than the limit of {limits.MAX_OPERATORS:,} nodes")
        nodes = self._in_order(list(map(self._node, graph.node)))
        constants = {_text(tensor.name): self._constant(tensor) for tensor in graph.initializer}
        return Body(nodes, constants, tuple(_text(entry.name) for entry in graph.output))

    def _in_order(self, nodes: list[OnnxNode]) -> tuple[OnnxNode, ...]:
        """The standard asks for running order, but the common converter to fp16 puts its casts last."""
        writers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
        sources = [{writers[name] for name in node.reads() if name in writers} for node in nodes]
        try:
            TopologicalSorter(dict(enumerate(sources))).prepare()
        except CycleError as cycle:
            raise ModelError(f"{self._path}: {nodes[cycle.args[1][0]].name}: depends on its own result") from None
        # Each node moves no further than it must, since the order decides how long tensors are kept.
        done: dict[int, OnnxNode] = {}
        waiting = list(reversed(range(len(nodes))))
        while waiting:
            if missing := [source for source in sources[waiting[-1]] if source not in done]:
                waiting += missing
            else:
                done.setdefault(index := waiting.pop(), nodes[index])
        return tuple(done.values())

    def _node(self, node: Any) -> OnnxNode:
        kind = _text(node.op_type) if node.domain in _OWN_DOMAINS else f"{_text(node.domain)}.{_text(node.op_type)}"
        inputs, outputs = tuple(map(_text, node.input)), tuple(map(_text, node.output))
        name = _text(node.name) or "".join(outputs[:1])
        attributes = {_text(entry.name): self._attribute(entry) for entry in node.attribute}
        return OnnxNode(printable(kind[:80]), printable(name[:200]), inputs, outputs, attributes)

    def _attribute(self, entry: Any) -> object:
        match entry.type:
            case entry.FLOAT | entry.INT:
                return entry.f if entry.type == entry.FLOAT else entry.i
            case entry.FLOATS | entry.INTS:
                return tuple(entry.floats or entry.ints)
            case entry.STRING:
                return _text(entry.s)
            case entry.TENSOR:
                return self._constant(entry.t)
            case entry.GRAPH:
                return self.body(entry.g)
        return None

    def _constant(self, tensor: Any) -> Value:
        shape, dtype = tuple(tensor.dims), dtype_of(tensor.data_type)
        title = f"the tensor {excerpt(_text(tensor.name), 80)}"
        if dtype is None:
            raise ModelError(f"{self._path}: {title} is of ONNX's type {tensor.data_type}, which sightd does not read")
        if len(shape) > limits.MAX_RANK or not all(0 <= side <= limits.MAX_WEIGHTS for side in shape):
            raise ModelError(f"{self._path}: {title} has a shape that no tensor can have; the file is damaged")
        self._values += (count := math.prod(shape))
        if self._values > limits.MAX_WEIGHTS:
            raise ModelError(f"{self._path}: {title} passes the limit of {limits.MAX_WEIGHTS:,} weights")

        stored = _STORED_TYPES.get(tensor.data_type)
        length = count * np.dtype(stored).itemsize if stored else 0
        if tensor.data_location == tensor.EXTERNAL:
            file, offset = self._external(tensor, title, length)
        elif len(raw := _raw_bytes(tensor)) != (length or 2 * count):
            raise ModelError(f"{self._path}: {title} has too few or too many values; the file is damaged")
        elif length > _MAX_HELD_BYTES and (found := self._find(raw)):
            file, offset = self._file, found
        else:
            # A bfloat16 is the upper half of a float.
            values = (
                np.frombuffer(raw, stored) if stored else (np.frombuffer(raw, "<u2").astype("<u4") << 16).view("<f4")
            )
            with np.errstate(all="ignore"):
                return Value.of(values.reshape(shape), dtype)
        read = file.reader(offset, str(stored), count, title)
        return Value(shape, dtype, lambda: read().astype(dtype, copy=False).reshape(shape), deferred=1)

    def _find(self, raw: bytes) -> int | None:
        """Returns where these bytes are in the file, which the parser does not tell. Tensors come in order."""
        offset = self._data.find(raw[:64], self._searched)
        if offset < 0 or not self._data.startswith(raw, offset):
            return None
        self._searched = offset + len(raw)
        return offset

    def _external(self, tensor: Any, title: str, length: int) -> tuple[WeightsFile, int]:
        entries = {_text(entry.key): _text(entry.value) for entry in tensor.external_data}
        location, offset = entries.get("location", ""), entries.get("offset", "0")
        is_sound = offset.isascii() and offset.isdecimal() and len(offset) < 19 and location.isprintable()
        if not is_sound or tensor.data_type == _BFLOAT16 or entries.get("length", str(length)) != str(length):
            raise ModelError(f"{self._path}: {title} has external data that does not fit its shape and type")
        if (path := self._path.parent / location) not in self._data_files:
            # A download cache keeps the files themselves in one folder, and links to them in another.
            folders = Path(os.path.realpath(self._path.parent)), Path(os.path.realpath(self._path)).parent
            if not any(map(Path(os.path.realpath(path)).is_relative_to, folders)):
                raise ModelError(f"{self._path}: {title} is kept in {excerpt(location)}, outside the model's folder")
            self._data_files[path] = WeightsFile(path, self._path)
        return self._data_files[path], int(offset)
