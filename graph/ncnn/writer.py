"""Writes a graph as an ncnn pair."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import BinaryIO, assert_never

from sightd.graph import ops
from sightd.graph.model import Graph, YoloDecoding
from sightd.graph.ncnn.arrays import write_bare, write_tagged
from sightd.graph.ncnn.layers import PERMUTE_ORDERS, POOL_ROUNDINGS, SAME_LOWER, SAME_UPPER
from sightd.graph.ncnn.param import ARRAY_KEY, MAGIC
from sightd.graph.passes import bypass_identities
from sightd.graph.shapes import size_step, with_size

Values = dict[int, int | float | list[float]]

# Only ncnn applies this threshold; sightd cuts the layer off and takes the caller's.
_NCNN_THRESHOLD = 0.25


def write_bin(graph: Graph, file: BinaryIO, *, fp16: bool = False) -> None:
    for node, op in graph.convolutions():
        write_tagged(file, op.weights, node.name, fp16=fp16)
        if op.bias:
            write_bare(file, op.bias)


def param_text(graph: Graph) -> str:
    """The .param of a graph as it was read, before any residual add is fused."""
    graph = bypass_identities(graph)
    uses = graph.use_counts() if graph.yolo else graph.use_counts() - Counter(graph.outputs)
    copies: dict[str, list[str]] = {}
    lines: list[str] = []
    blobs: list[str] = []

    def add_line(kind: str, name: str, inputs: Sequence[str], outputs: Sequence[str], values: Values) -> None:
        blobs.extend(outputs)
        pairs = [_pair(key, value) for key, value in values.items()]
        lines.append(" ".join([f"{kind:24} {name:20} {len(inputs)} {len(outputs)}", *inputs, *outputs, *pairs]))

    def add_layer(kind: str, name: str, inputs: Iterable[str], output: str, values: Values) -> None:
        add_line(kind, name, [copies[it].pop() if it in copies else it for it in inputs], [output], values)
        # An ncnn blob has one reader, so fan-out goes through a Split.
        if uses[output] > 1:
            copies[output] = [f"{output}_copy{index}" for index in range(uses[output])]
            add_line("Split", f"{output}_split", [output], copies[output], {})

    size: Values = dict(enumerate(graph.declared_size or ()))
    add_layer("Input", graph.input, [], graph.input, {**size, 2: graph.channels})
    for node in graph.nodes:
        kind, values = _layer(node.op, len(node.inputs))
        add_layer(kind, node.name, node.inputs, node.output, values)
    if graph.yolo:
        inputs = [scale.tensor for scale in graph.yolo.scales]
        output = "detections" if "output" in blobs else "output"
        add_layer("Yolov3DetectionOutput", "detection_output", inputs, output, _yolo_values(graph, graph.yolo))
    return "\n".join([MAGIC, f"{len(lines)} {len(blobs)}", *lines, ""])


def _pair(key: int, value: int | float | list[float]) -> str:
    # Older ncnn reads a whole number's bits as a float, and misreads tokens over 15 characters.
    if isinstance(value, list):
        return f"{ARRAY_KEY - key}={','.join([str(len(value)), *(f'{item:.8e}' for item in value)])}"
    return f"{key}={value:.8e}" if isinstance(value, float) else f"{key}={value}"


def _layer(op: ops.Op, inputs: int) -> tuple[str, Values]:
    match op:
        case ops.Conv():
            if op.groups == 1:
                return "Convolution", _conv_values(op)
            return "ConvolutionDepthWise", {**_conv_values(op), 7: op.groups}
        case ops.MaxPool(window):
            pads = dict(zip((13, 15, 3, 14), window.padding, strict=True))
            geometry = {1: window.kernel[1], 11: window.kernel[0], 2: window.stride[1], 12: window.stride[0]}
            return "Pooling", {0: 0, **geometry, **pads, 5: POOL_ROUNDINGS.index(window.rounding)}
        case ops.Add():
            return ("BinaryOp", {0: 0}) if inputs == 2 else ("Eltwise", {0: 1})
        case ops.Concat():
            return "Concat", {0: 0}
        case ops.Upsample(factor):
            return "Interp", {0: 1, 1: float(factor[0]), 2: float(factor[1])}
        case ops.Permute(axes):
            return "Permute", {0: PERMUTE_ORDERS.index(axes)}
        case ops.Leaky(slope):
            return "ReLU", {0: float(slope)}
        case ops.Sigmoid():
            return "Sigmoid", {}
        case ops.Identity():
            return "Split", {}
        case _:
            assert_never(op)


def _conv_values(op: ops.Conv) -> Values:
    window = op.window
    values: Values = {0: op.out_channels}
    for key, (down, across) in ((1, window.kernel), (2, window.dilation), (3, window.stride)):
        values |= {key: across} if down == across else {key: across, key + 10: down}
    if window.rounding != "floor":
        values[4] = SAME_UPPER if window.rounding == "same_upper" else SAME_LOWER
    elif len(set(window.padding)) == 1:
        values[4] = window.padding.left
    else:
        values |= dict(zip((14, 16, 4, 15), window.padding, strict=True))
    values |= {5: int(op.bias is not None), 6: op.weights.size}
    match op.activation:
        case ops.Leaky(slope):
            values |= {9: 2, 10: [slope]} if slope else {9: 1}
        case ops.Sigmoid():
            values[9] = 4
    return values


def _yolo_values(graph: Graph, yolo: YoloDecoding) -> Values:
    sized = with_size(graph, graph.declared_size or size_step(graph))
    anchors = [anchor for scale in yolo.scales for anchor in scale.anchors]
    return {
        0: yolo.classes,
        1: len(yolo.scales[0].anchors),
        2: _NCNN_THRESHOLD,
        3: float(yolo.nms_iou),
        4: [side for anchor in anchors for side in anchor],
        5: list(range(len(anchors))),
        6: [scale.stride or sized.size[0] / sized.shapes[scale.tensor][2] for scale in yolo.scales],
    }
