"""Writes a graph as an ncnn pair."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from sightd.core.errors import ModelError
from sightd.graph import ops
from sightd.graph.arrays import arrays_of
from sightd.graph.composites.arithmetic import Merge
from sightd.graph.composites.sliding import conv_in
from sightd.graph.model import Graph, Node, YoloDecoding
from sightd.graph.ncnn.arrays import write_int8, write_tagged, write_untagged
from sightd.graph.ncnn.detection import mask_entry
from sightd.graph.ncnn.indexing import PERMUTE_ORDERS
from sightd.graph.ncnn.param import ARRAY_KEY, MAGIC, Value, parse_param
from sightd.graph.ncnn.reader import YOLO_OUTPUT
from sightd.graph.ncnn.sliding import POOL_ROUNDINGS, SAME_LOWER, SAME_UPPER
from sightd.graph.passes import bypass_identities
from sightd.graph.shapes import size_step, with_size
from sightd.graph.symbolic import AnyOp

Values = dict[int, Value]

# Only ncnn applies this threshold; sightd cuts the layer off and takes the caller's.
_NCNN_THRESHOLD = 0.25


def write_bin(graph: Graph, file: BinaryIO, *, fp16: bool = False) -> None:
    for node in graph.unsized.nodes:
        conv = conv_in(node.op)
        for array in arrays_of(node.op):
            if not conv or array is not conv.weights:
                write_untagged(file, array)
            elif conv.quantization:
                write_int8(file, array)
            else:
                write_tagged(file, array, node.name, fp16=fp16)


def rewritten_param(text: str, path: Path) -> str:
    """Rewrites an ncnn graph's own layers to go with `write_bin`, in a form that both old and new ncnn read."""
    layers = parse_param(text, path)
    for layer in layers:
        if layer.kind == YOLO_OUTPUT:
            layer.values[5] = [float(mask_entry(entry)) for entry in layer.array(5)]
        if layer.kind == "MemoryData":
            # Key 21 asks for a tagged array, but `write_bin` writes this one without a tag.
            layer.values.pop(21, None)
    lines = [_line(layer.kind, layer.name, layer.inputs, layer.outputs, layer.values) for layer in layers]
    return "\n".join([MAGIC, f"{len(lines)} {sum(len(layer.outputs) for layer in layers)}", *lines, ""])


def param_text(graph: Graph) -> str:
    """Returns the .param text of a graph that was read from darknet files."""
    graph = graph.unsized
    graph = replace(graph, nodes=bypass_identities(graph.nodes, graph.outputs))
    uses = graph.use_counts() if graph.yolo else graph.use_counts() - Counter(graph.outputs)
    copies: dict[str, list[str]] = {}
    lines: list[str] = []
    blobs: list[str] = []

    def add_line(kind: str, name: str, inputs: Sequence[str], outputs: Sequence[str], values: Values) -> None:
        blobs.extend(outputs)
        lines.append(_line(kind, name, inputs, outputs, values))

    def add_layer(kind: str, name: str, inputs: Iterable[str], output: str, values: Values) -> None:
        add_line(kind, name, [copies[blob].pop() if blob in copies else blob for blob in inputs], [output], values)
        # An ncnn blob has one reader, so fan-out goes through a Split.
        if uses[output] > 1:
            copies[output] = [f"{output}_copy{index}" for index in range(uses[output])]
            add_line("Split", f"{output}_split", [output], copies[output], {})

    size: Values = dict(enumerate(graph.declared_size or ()))
    add_layer("Input", graph.input, [], graph.input, {**size, 2: graph.channels})
    for node in graph.nodes:
        op = node.op
        if isinstance(op, ops.Conv) and isinstance(op.activation, ops.Swish):
            # ncnn cannot fuse a swish into a convolution.
            linear = f"{node.output}_linear"
            kind, values = _layer(replace(node, op=replace(op, activation=None)))
            add_layer(kind, node.name, node.inputs, linear, values)
            node = Node(f"{node.name}_swish", op.activation, (linear,), node.output)
        kind, values = _layer(node)
        add_layer(kind, node.name, node.inputs, node.output, values)
    if graph.yolo:
        inputs = [scale.tensor for scale in graph.yolo.scales]
        output = "detections" if "output" in blobs else "output"
        add_layer(YOLO_OUTPUT, "detection_output", inputs, output, _yolo_values(graph, graph.yolo))
    return "\n".join([MAGIC, f"{len(lines)} {len(blobs)}", *lines, ""])


def _line(kind: str, name: str, inputs: Sequence[str], outputs: Sequence[str], values: Mapping[int, Value]) -> str:
    pairs = [_pair(key, value) for key, value in values.items()]
    return " ".join([f"{kind:24} {name:20} {len(inputs)} {len(outputs)}", *inputs, *outputs, *pairs])


def _pair(key: int, value: Value) -> str:
    if isinstance(value, list):
        return f"{ARRAY_KEY - key}={','.join(map(_number, [len(value), *value]))}"
    return f'{key}="{value}"' if isinstance(value, str) else f"{key}={_number(value)}"


def _number(value: float) -> str:
    # Older ncnn reads a whole number's bits as a float, and misreads tokens over 15 characters.
    return f"{value:.8e}" if isinstance(value, float) else str(value)


def _layer(node: Node[AnyOp]) -> tuple[str, Values]:
    match op := node.op:
        case ops.Conv(quantization=None):
            if op.groups == 1:
                return "Convolution", _conv_values(op)
            return "ConvolutionDepthWise", {**_conv_values(op), 7: op.groups}
        case ops.MaxPool(window):
            pads = dict(zip((13, 15, 3, 14), window.padding, strict=True))
            geometry = {1: window.kernel[1], 11: window.kernel[0], 2: window.stride[1], 12: window.stride[0]}
            return "Pooling", {0: 0, **geometry, **pads, 5: POOL_ROUNDINGS.index(window.rounding)}
        case Merge("add", ()):
            return ("BinaryOp", {0: 0}) if len(node.inputs) == 2 else ("Eltwise", {0: 1})
        case ops.Concat(axis):
            return "Concat", {0: axis}
        case ops.Slice(axis, start, stop):
            return "Crop", {9: [start], 10: [stop], 11: [axis]}
        case ops.Upsample(factor):
            return "Interp", {0: 1, 1: float(factor[0]), 2: float(factor[1])}
        case ops.Permute(axes):
            return "Permute", {0: PERMUTE_ORDERS[3].index(axes)}
        case ops.Leaky(slope):
            return "ReLU", {0: float(slope)}
        case ops.Clip(low, high):
            return "Clip", {0: float(low), 1: float(high)}
        case ops.Sigmoid() | ops.Swish() | ops.Mish():
            return type(op).__name__, {}
        case ops.Identity():
            return "Split", {}
    raise node.error("has no form that can be written as an ncnn layer")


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
            values |= {9: 2, 10: [float(slope)]} if slope else {9: 1}
        case ops.Clip(low, high):
            values |= {9: 3, 10: [float(low), float(high)]}
        case ops.Sigmoid():
            values[9] = 4
        case ops.Mish():
            values[9] = 5
        case ops.HardSwish(slope, offset):
            values |= {9: 6, 10: [float(slope), float(offset)]}
    return values


def _yolo_values(graph: Graph, yolo: YoloDecoding) -> Values:
    if yolo.new_coords:
        raise ModelError(f"ncnn's {YOLO_OUTPUT} cannot decode new_coords=1; use the .cfg itself as the model")
    sized = with_size(graph, graph.declared_size or size_step(graph))
    anchors = [anchor for scale in yolo.scales for anchor in scale.anchors]
    return {
        0: yolo.classes,
        1: len(yolo.scales[0].anchors),
        2: _NCNN_THRESHOLD,
        3: float(yolo.nms_iou),
        4: [float(side) for anchor in anchors for side in anchor],
        5: [float(index) for index in range(len(anchors))],
        # The layer has no key for scale_x_y. darknet2ncnn puts it here, where a head can find it again.
        6: [
            float(scale.stride or scale.scale_x_y * sized.size[0] / sized.shapes[scale.tensor][2])
            for scale in yolo.scales
        ],
    }
