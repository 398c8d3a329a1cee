"""Builds a graph from an ncnn pair."""

from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt
from sightd.graph import ops
from sightd.graph.model import Graph, Node, unread_tensors
from sightd.graph.ncnn.layers import LAYER_TYPES, UnsupportedError, read_yolo_output
from sightd.graph.ncnn.param import Layer, parse_param
from sightd.graph.weights_file import WeightsFile

_YOLO_OUTPUT = "Yolov3DetectionOutput"


def read_ncnn(text: str, path: Path, weights_path: Path | None) -> Graph:
    layers = parse_param(text, path)
    _check_blobs(layers)
    body = [layer for layer in layers if layer.kind not in ("Input", _YOLO_OUTPUT)]
    _check_supported(body, path)
    source = _only(layers, "Input")
    decoder = _only(layers, _YOLO_OUTPUT)
    if source is None or len(source.outputs) != 1 or source.inputs or not body:
        raise ModelError(f"{path}: a graph needs one Input layer with one output, and layers that read it")
    if decoder and (reader := next((it for it in layers if set(it.inputs) & set(decoder.outputs)), None)):
        raise reader.error(f"reads the result of {_YOLO_OUTPUT}, which must be the last layer")
    yolo = read_yolo_output(decoder) if decoder else None

    file = WeightsFile(weights_path, path)
    nodes = [node for layer in body for node in _nodes(layer, file)]
    file.check_used_up()

    # Exporters write -1 or -233 for a size that is left open.
    width, height, channels = (max(0, source.integer(key, 0, "size", -233, limits.MAX_CHANNELS)) for key in (0, 1, 2))
    return Graph(
        input=source.outputs[0],
        channels=_input_channels(source.outputs[0], nodes) or channels or 3,
        nodes=tuple(nodes),
        outputs=tuple(dict.fromkeys(scale.tensor for scale in yolo.scales)) if yolo else unread_tensors(nodes),
        declared_size=(width, height) if width and height else None,
        yolo=yolo,
    )


def _only(layers: list[Layer], kind: str) -> Layer | None:
    found = [layer for layer in layers if layer.kind == kind]
    if len(found) > 1:
        raise found[1].error(f"only one {kind} layer is supported")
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
    """Names all that is missing at once, and before the weights, which make no sense without it."""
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
        lines = [f"{layer.place}: unsupported layer: {what}" for what, layer in list(missing.items())[:30]]
        raise ModelError("\n".join([*lines, f"sightd runs {', '.join(sorted([*LAYER_TYPES, _YOLO_OUTPUT]))}"]))


def _nodes(layer: Layer, file: WeightsFile) -> list[Node]:
    layer_type = LAYER_TYPES[layer.kind]
    op = layer_type.read(layer, file)
    if len(layer.inputs) not in layer_type.inputs or (len(layer.outputs) != 1 and layer.kind != "Split"):
        raise layer.error(f"cannot have {len(layer.inputs)} inputs and {len(layer.outputs)} outputs")
    return [Node(layer.name, op, layer.inputs, output, layer.place) for output in layer.outputs]


def _input_channels(name: str, nodes: list[Node]) -> int | None:
    """The first convolution knows best: an Input's own sizes are optional, and ncnn never checks them."""
    alike = {name}
    for node in nodes:
        if alike.intersection(node.inputs):
            if isinstance(node.op, ops.Conv):
                return node.op.in_channels
            if not isinstance(node.op, ops.Concat | ops.Permute):
                alike.add(node.output)
    return None
