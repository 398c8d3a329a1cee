"""Builds a graph from an ncnn pair."""

from dataclasses import replace
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt
from sightd.graph import ops
from sightd.graph.composites.sliding import PaddedConv
from sightd.graph.fixed_size import fixed_size
from sightd.graph.model import Graph, Node, unread_tensors
from sightd.graph.ncnn.detection import read_ssd_output, read_yolo_output
from sightd.graph.ncnn.layers import LAYER_TYPES
from sightd.graph.ncnn.param import UNSET, Layer, UnsupportedError, parse_param
from sightd.graph.symbolic import AnyOp, Composite
from sightd.graph.weights_file import WeightsFile

YOLO_OUTPUT, _SSD_OUTPUT = _DECODERS = "Yolov3DetectionOutput", "DetectionOutput"
_MAX_LISTED = 100
# These bits of a feature mask turn off fp16 arithmetic and fp16 storage.
_FP16_FEATURES = 0b11


def read_ncnn(text: str, path: Path, weights_path: Path | None) -> Graph:
    layers = parse_param(text, path)
    _check_blobs(layers)
    body = [layer for layer in layers if layer.kind not in ("Input", *_DECODERS)]
    _check_supported(body, path)
    source = _only(layers, "Input")
    decoder = _only(layers, *_DECODERS)
    if source is None or len(source.outputs) != 1 or source.inputs or not body:
        raise ModelError(f"{path}: a graph needs one Input layer with one output, and layers that read it")
    if decoder and (reader := next((layer for layer in layers if set(layer.inputs) & set(decoder.outputs)), None)):
        raise reader.error(f"reads the result of {decoder.kind}, which must be the last layer")
    yolo = read_yolo_output(decoder) if decoder and decoder.kind == YOLO_OUTPUT else None
    ssd = read_ssd_output(decoder) if decoder and decoder.kind == _SSD_OUTPUT else None

    file = WeightsFile(weights_path, path)
    nodes = [node for layer in body for node in _nodes(layer, file)]
    file.check_fully_read()

    # Exporters write -1 or -233 for a size that is left open.
    width, height, channels = (max(0, source.integer(key, 0, "size", UNSET, limits.MAX_CHANNELS)) for key in (0, 1, 2))
    graph = Graph(
        input=source.outputs[0],
        channels=_input_channels(source.outputs[0], nodes) or channels or 3,
        nodes=tuple(nodes),
        outputs=tuple(dict.fromkeys(decoder.inputs)) if decoder else unread_tensors(nodes),
        yolo=yolo,
        ssd=ssd,
    )
    return replace(graph, declared_size=(width, height) if width and height else fixed_size(graph))


def _only(layers: list[Layer], *kinds: str) -> Layer | None:
    found = [layer for layer in layers if layer.kind in kinds]
    if len(found) > 1:
        raise found[1].error(f"only one {' or '.join(kinds)} layer is supported")
    return found[0] if found else None


def _check_blobs(layers: list[Layer]) -> None:
    written: set[str] = set()
    for layer in layers:
        for name in layer.inputs:
            if name not in written:
                raise layer.error(f"reads the blob {excerpt(name)}, which no earlier layer writes")
        for name in layer.outputs:
            if name in written:
                raise layer.error(f"writes the blob {excerpt(name)} a second time")
            written.add(name)


def _check_supported(layers: list[Layer], path: Path) -> None:
    """Reports all unsupported layers at once, before reading the weights, whose offsets depend on every layer."""
    missing: dict[str, Layer] = {}
    no_weights = WeightsFile(None, path)
    for layer in layers:
        if layer.kind not in LAYER_TYPES:
            missing.setdefault(layer.kind[:40], layer)
            continue
        try:
            _nodes(layer, no_weights)
        except UnsupportedError as form:
            missing.setdefault(f"{layer.kind} {form}", layer)
    if missing:
        lines = [f"{layer.place}: unsupported layer: {what}" for what, layer in list(missing.items())[:_MAX_LISTED]]
        raise ModelError("\n".join([*lines, f"sightd runs {', '.join(sorted([*LAYER_TYPES, *_DECODERS]))}"]))


def _nodes(layer: Layer, file: WeightsFile) -> list[Node[AnyOp]]:
    layer_type = LAYER_TYPES[layer.kind]
    made = layer_type.read(layer, file)
    each = made if isinstance(made, list) else [made]
    if len(layer.inputs) not in layer_type.inputs or len(layer.outputs) != len(each):
        raise layer.error(f"cannot have {len(layer.inputs)} inputs and {len(layer.outputs)} outputs")
    needs_fp32 = bool(layer.integer(31, 0, "feature mask", 0, 1 << 31) & _FP16_FEATURES)
    return [
        Node(
            layer.name,
            op,
            layer.inputs[index : index + 1] if layer.kind == "Noop" else layer.inputs,
            output,
            layer.place,
            needs_fp32,
        )
        for index, (op, output) in enumerate(zip(each, layer.outputs, strict=True))
    ]


def _input_channels(name: str, nodes: list[Node[AnyOp]]) -> int | None:
    """Takes the count from the first convolution, since an Input's sizes are optional and ncnn never checks them."""
    alike = {name}
    for node in nodes:
        if node.inputs and node.inputs[0] in alike:
            op = node.op.conv if isinstance(node.op, PaddedConv) else node.op
            if isinstance(op, ops.Conv):
                return op.in_channels
            if op.keeps_channels if isinstance(op, Composite) else not isinstance(op, ops.Concat):
                alike.add(node.output)
    return None
