"""Builds a graph from an ONNX file."""

import ast
import math
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError, printable
from sightd.core.records import Size
from sightd.graph import ops
from sightd.graph.model import Graph, Node
from sightd.graph.onnx.file import OnnxFile, parse_onnx
from sightd.graph.onnx.inputs import Picture, find_picture
from sightd.graph.onnx.suppression import cut_suppression
from sightd.graph.onnx.tracing import Trace

# A file may leave its sides open and yet run at one size only. The first is the size of a model that states none.
_USUAL_SIDES = (416, 640, 224, 384, 512, 560, 576, 320, 256, 518)


def read_onnx(path: Path) -> Graph:
    file = parse_onnx(path)
    picture = find_picture(file)
    cut = cut_suppression(file, picture.name)
    outputs = tuple(dict.fromkeys(cut.outputs if cut else file.body.outputs))
    tracer = _Tracer(file, picture)
    stated = picture.size or _stated_size(file)
    size, trace = tracer.first_fit([stated] if stated else [(side, side) for side in _USUAL_SIDES], outputs)
    return Graph(
        input=picture.name,
        channels=picture.channels,
        nodes=trace.nodes,
        outputs=outputs,
        declared_size=size if stated or size[0] != _USUAL_SIDES[0] else None,
        nms=cut.settings if cut else None,
        tracer=tracer,
        any_size=picture.size is None,
        stride=_stated_stride(file) or _stride(trace, size),
        takes_bytes=picture.is_bytes,
        labels=_labels(file),
        task=printable(file.metadata.get("task", "")).lower() or None,
        # A file that has lost its author still gives both sides under "imgsz".
        from_ultralytics=file.metadata.get("author") == "Ultralytics" or _stated_size(file) is not None,
    )


class _Tracer:
    def __init__(self, file: OnnxFile, picture: Picture) -> None:
        self._file, self._picture = file, picture
        self._latest: tuple[Size, tuple[str, ...], Trace] | None = None
        self.names = {name for node in file.body.nodes for name in node.outputs if name}

    def first_fit(self, sizes: list[Size], outputs: tuple[str, ...]) -> tuple[Size, Trace]:
        errors = []
        for size in sizes:
            try:
                return size, self._trace(size, outputs)
            except ModelError as error:
                errors.append(error)
                if error.setting != "size":
                    break
        # No size that a user could give is at fault.
        raise ModelError(str(errors[0] if errors[-1].setting else errors[-1]))

    def nodes(self, size: Size, outputs: tuple[str, ...]) -> tuple[Node[ops.Op], ...]:
        return self._trace(size, outputs).nodes

    def _trace(self, size: Size, outputs: tuple[str, ...]) -> Trace:
        if math.prod(size) > limits.MAX_INPUT_PIXELS:
            raise ModelError(f"{self._file.path} has an input of over the limit of {limits.MAX_INPUT_PIXELS:,} pixels")
        if not (latest := self._latest) or latest[:2] != (size, outputs):
            self._latest = latest = size, outputs, Trace(self._file, self._picture, size, outputs)
        return latest[2]


def _stride(trace: Trace, size: Size) -> int:
    """Returns the width in pixels of the coarsest grid's cells, as a power of two."""
    grids = (trace.shapes[node.output] for node in trace.nodes if isinstance(node.op, ops.Conv))
    strides = (
        size[0] / width
        for _, height, width in grids
        if min(height, width) > 1 and height < 2 * width * size[1] / size[0]
    )
    return int(2 ** round(math.log2(max([1, *strides]))))


def _literal(file: OnnxFile, key: str) -> object:
    """Ultralytics writes its metadata as Python's literals."""
    try:
        return ast.literal_eval(file.metadata.get(key, "")[: limits.MAX_YAML_BYTES])
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _stated_size(file: OnnxFile) -> Size | None:
    match _literal(file, "imgsz"):
        case [int(height), int(width)] if min(height, width) > 0:
            return width, height
    return None


def _stated_stride(file: OnnxFile) -> int | None:
    stride = _literal(file, "stride")
    return stride if isinstance(stride, int) and 1 <= stride <= limits.MAX_PADDING else None


def _labels(file: OnnxFile) -> tuple[str, ...] | None:
    names = _literal(file, "names")
    if isinstance(names, dict):
        names = [names.get(class_id, names.get(str(class_id))) for class_id in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str | int) and str(name).strip() for name in names):
        return None
    return tuple(printable(" ".join(str(name).split())) for name in names) or None
