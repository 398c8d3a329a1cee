"""Builds a graph from a darknet pair, with batch norm folded into the convolutions."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt
from sightd.core.records import Floats, Shape
from sightd.graph import ops
from sightd.graph.composites.arithmetic import Merge
from sightd.graph.darknet.cfg import Section, parse_cfg
from sightd.graph.model import Graph, Node, YoloDecoding, YoloScale, unread_tensors
from sightd.graph.symbolic import AnyOp
from sightd.graph.weights_file import WeightsFile

_INPUT = "data"
_BATCH_NORM_EPSILON = 1e-5
_MAX_SCALE_X_Y = 4
_ACTIVATIONS: dict[str, ops.Activation | None] = {
    "linear": None,
    "leaky": ops.Leaky(0.1),
    "relu": ops.Leaky(0.0),
    "relu6": ops.Clip(0.0, 6.0),
    "logistic": ops.Sigmoid(),
    "mish": ops.Mish(),
    "swish": ops.Swish(),
}
# Keys of darknet's forks that change a layer's result, with the value at which they do nothing.
_NEUTRAL_VALUES: dict[str, dict[str, int | str]] = {
    "convolutional": {
        **dict.fromkeys(("antialiasing", "binary", "xnor", "flipped", "coordconv", "dontload", "dontloadscales"), 0),
        **dict.fromkeys(("sway", "rotate", "stretch", "stretch_sway"), 0),
        "share_index": "",
    },
    "maxpool": {"maxpool_depth": 0, "antialiasing": 0},
    "route": {},
    "shortcut": {"weights_type": "none", "alpha": 1, "beta": 1},
    "upsample": {"scale": 1},
    "dropout": {},
    "yolo": {},
}


def read_darknet(text: str, path: Path, weights_path: Path | None) -> Graph:
    net, *sections = parse_cfg(text, path)
    _check_supported(sections)
    channels = net.integer("channels", 3, 1, limits.MAX_CHANNELS)
    width, height = (net.integer(key, 0, 0, limits.MAX_CHANNELS) for key in ("width", "height"))
    builder = _Builder(WeightsFile(weights_path, path), channels)
    for section in sections:
        builder.add(section)
    builder.file.check_fully_read()
    scales = tuple(builder.scales)
    return Graph(
        input=_INPUT,
        channels=channels,
        nodes=tuple(builder.nodes),
        outputs=tuple(scale.tensor for scale in scales) or unread_tensors(builder.nodes),
        declared_size=(width, height) if width and height else None,
        letterbox=bool(net.integer("letter_box", 0, 0, 1)),
        yolo=YoloDecoding(builder.classes, scales, new_coords=builder.new_coords) if scales else None,
    )


def _check_supported(sections: list[Section]) -> None:
    missing: dict[str, ModelError] = {}
    for section in sections:
        if section.kind not in _NEUTRAL_VALUES:
            missing.setdefault(section.kind, section.error("is an unsupported layer"))
            continue
        for key, neutral in _NEUTRAL_VALUES[section.kind].items():
            value = section.text(key, neutral) if isinstance(neutral, str) else section.number(key, neutral)
            if value != neutral:
                missing.setdefault(key, section.error(f"{key}={value} is unsupported", key))
        if (name := section.text("activation", "linear")) not in _ACTIVATIONS:
            problem = f"activation {excerpt(name)} is unsupported; sightd runs {', '.join(_ACTIVATIONS)}"
            missing.setdefault(name, section.error(problem, "activation"))
    if missing:
        raise ModelError("\n".join(map(str, list(missing.values())[:30])))


def _strides(section: Section) -> ops.Pair:
    both = section.integer("stride", 1, 1, limits.MAX_WINDOW)
    down, across = (section.integer(key, both, 1, limits.MAX_WINDOW) for key in ("stride_y", "stride_x"))
    return down, across


class _Builder:
    def __init__(self, file: WeightsFile, channels: int) -> None:
        self.file = file
        self.nodes: list[Node[AnyOp]] = []
        self.scales: list[YoloScale] = []
        self.classes = 0
        self.new_coords = False
        self._tensors: list[str] = []
        self._channels = {_INPUT: channels}
        self._skip_header()

    def add(self, section: Section) -> None:
        readers: dict[str, Callable[[Section, str], str]] = {
            "convolutional": self._convolutional,
            "dropout": lambda _, previous: previous,
            "maxpool": self._maxpool,
            "route": self._route,
            "shortcut": self._shortcut,
            "upsample": self._upsample,
            "yolo": self._yolo,
        }
        self._tensors.append(readers[section.kind](section, self._tensors[-1] if self._tensors else _INPUT))

    def _skip_header(self) -> None:
        version = self.file.take("<i4", 3, "the header")
        major, minor, _ = map(int, version()) if self.file.path else (0, 2, 0)
        if not (0 <= major < 1000 and 0 <= minor < 1000):
            raise ModelError(f"{self.file.path} has no darknet header; an ncnn .bin goes with a .param, not a .cfg")
        self.file.take("<u8" if major * 10 + minor >= 2 else "<u4", 1, "the header")

    def _emit(self, section: Section, stem: str, op: AnyOp, *inputs: str, channels: int = 0) -> str:
        name = f"{stem}_{len(self._tensors)}"
        self.nodes.append(Node(name, op, inputs, name, f"{section.path}:{section.line}"))
        self._channels[name] = channels or self._channels[inputs[0]]
        return name

    def _earlier_layers(self, section: Section, key: str) -> list[str]:
        count = len(self._tensors)
        indices = section.numbers(key)
        if len(indices) > limits.MAX_LAYER_TENSORS or any(index not in range(-count, count) for index in indices):
            written = excerpt(section.text(key, ""))
            raise section.error(f"{key}={written} must point at earlier layers; this is layer {count}", key)
        return [self._tensors[int(index)] for index in indices]

    def _convolutional(self, section: Section, previous: str) -> str:
        filters = section.integer("filters", 1, 1, limits.MAX_CHANNELS)
        size = section.integer("size", 1, 1, limits.MAX_WINDOW)
        dilation = section.integer("dilation", 1, 1, limits.MAX_WINDOW)
        groups = section.integer("groups", 1, 1, filters)
        if filters % groups or self._channels[previous] % groups:
            problem = f"groups={groups} must divide {filters} filters and {self._channels[previous]} channels"
            raise section.error(problem, "groups")
        pad = size // 2 if section.number("pad", 0) else section.integer("padding", 0, 0, limits.MAX_PADDING)
        window = ops.Window((size, size), _strides(section), (dilation, dilation), ops.Padding(*[pad * dilation] * 4))
        weights, bias = self._folded_weights(section, (filters, self._channels[previous] // groups, size, size))
        activation = _ACTIVATIONS[section.text("activation", "logistic")]
        return self._emit(
            section, "conv", ops.Conv(weights, bias, window, groups, activation), previous, channels=filters
        )

    def _folded_weights(self, section: Section, shape: Shape) -> tuple[ops.Weights, ops.Weights]:
        layer = f"layer {len(self._tensors)} (line {section.line})"
        normalised = bool(section.number("batch_normalize", 0))
        per_filter = self.file.take("<f4", shape[0] * (4 if normalised else 1), layer)
        kernels = self.file.take("<f4", math.prod(shape), layer)

        def gain_and_bias() -> tuple[Floats, Floats]:
            if not normalised:
                return np.ones(shape[0], np.float32), per_filter()
            bias, scale, mean, variance = per_filter().reshape(4, -1).astype(np.float64)
            gain = scale / np.sqrt(variance + _BATCH_NORM_EPSILON)
            return gain.astype(np.float32), (bias - mean * gain).astype(np.float32)

        return (
            self.file.weights(shape, layer, lambda: kernels().reshape(shape[0], -1) * gain_and_bias()[0][:, None]),
            self.file.weights(shape[:1], layer, lambda: gain_and_bias()[1]),
        )

    def _maxpool(self, section: Section, previous: str) -> str:
        size = section.integer("size", section.integer("stride", 1, 1, limits.MAX_WINDOW), 1, limits.MAX_WINDOW)
        total = section.integer("padding", size - 1, 0, limits.MAX_PADDING)
        padding = ops.Padding(*(total // 2, total - total // 2) * 2)
        return self._emit(
            section,
            "pool",
            ops.MaxPool(ops.Window((size, size), _strides(section), padding=padding)),
            previous,
        )

    def _route(self, section: Section, _: str) -> str:
        sources = self._earlier_layers(section, "layers")
        if (groups := section.integer("groups", 1, 1, limits.MAX_CHANNELS)) > 1:
            sources = [self._group(section, f"group{index}", source, groups) for index, source in enumerate(sources)]
        if len(sources) == 1:
            return sources[0]
        return self._emit(
            section, "route", ops.Concat(), *sources, channels=sum(self._channels[source] for source in sources)
        )

    def _group(self, section: Section, stem: str, source: str, groups: int) -> str:
        channels, spare = divmod(self._channels[source], groups)
        if spare:
            raise section.error(f"groups={groups} must divide {self._channels[source]} channels", "groups")
        first = section.integer("group_id", 0, 0, groups - 1) * channels
        return self._emit(section, stem, ops.Slice(0, first, first + channels), source, channels=channels)

    def _shortcut(self, section: Section, previous: str) -> str:
        total = self._emit(section, "shortcut", Merge(), previous, *self._earlier_layers(section, "from"))
        activation = _ACTIVATIONS[section.text("activation", "linear")]
        return self._emit(section, "activation", activation, total) if activation else total

    def _upsample(self, section: Section, previous: str) -> str:
        stride = section.integer("stride", 2, 1, limits.MAX_WINDOW)
        return self._emit(section, "upsample", ops.Upsample((stride, stride)), previous)

    def _yolo(self, section: Section, previous: str) -> str:
        count = section.integer("num", 1, 1, 256)
        sides = section.numbers("anchors")
        if len(sides) != 2 * count or min(sides) <= 0:
            problem = f"num={count} needs {2 * count} anchor sizes above 0 (with decimal points), found {len(sides)}"
            raise section.error(problem, "anchors")
        mask = section.numbers("mask") if "mask" in section.values else range(count)
        if any(entry not in range(count) for entry in mask):
            raise section.error(f"mask must pick from anchors 0 to {count - 1}", "mask")
        classes = section.integer("classes", 20, 1, limits.MAX_CHANNELS)
        if self.scales and (classes, len(mask)) != (self.classes, len(self.scales[0].anchors)):
            raise section.error("must have as many classes and mask entries as the first [yolo]", "classes")
        new_coords = bool(section.integer("new_coords", 0, 0, 1))
        if self.scales and new_coords != self.new_coords:
            raise section.error("must have the same new_coords as the first [yolo]", "new_coords")
        if not 0 < (scale_x_y := section.number("scale_x_y", 1)) <= _MAX_SCALE_X_Y:
            raise section.error(f"scale_x_y={scale_x_y} must be above 0 and at most {_MAX_SCALE_X_Y}", "scale_x_y")
        if self._channels[previous] != len(mask) * (5 + classes):
            raise section.error(
                f"{len(mask)} anchors and {classes} classes need filters={len(mask) * (5 + classes)} "
                f"in the layer before, which has {self._channels[previous]}",
                "classes",
            )
        self.classes, self.new_coords = classes, new_coords
        anchors = tuple((float(sides[2 * int(entry)]), float(sides[2 * int(entry) + 1])) for entry in mask)
        self.scales.append(YoloScale(previous, anchors, scale_x_y=scale_x_y))
        return previous
