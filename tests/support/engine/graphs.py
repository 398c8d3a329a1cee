"""Small graphs with seeded weights, built in a few words."""

import numpy as np

from sightd.graph import ops
from sightd.graph.composites.arithmetic import Merge
from sightd.graph.model import Graph, Node, unread_tensors
from sightd.graph.ncnn.writer import param_text, write_bin
from sightd.graph.shapes import with_size

LEAKY = ops.Leaky(0.1)


def _pair(value):
    return value if isinstance(value, tuple) else (value, value)


def window(kernel, stride=1, dilation=1, pad=0, rounding="floor"):
    padding = ops.Padding(*pad) if isinstance(pad, tuple) else ops.Padding(*[pad] * 4)
    return ops.Window(_pair(kernel), _pair(stride), _pair(dilation), padding, rounding)


class Builder:
    """Each method adds a node and returns its tensor's name. The input is called "in"."""

    def __init__(self, channels, height, width, seed=0):
        self.shape = channels, height, width
        self.nodes = []
        self.random = np.random.default_rng(seed)

    def node(self, op, *inputs):
        name = f"t{len(self.nodes)}"
        self.nodes.append(Node(f"layer_{name}", op, inputs, name))
        return name

    def conv(self, source, outputs, kernel=1, groups=1, activation=LEAKY, bias=True, **sliding):
        shape = outputs, self.graph().shapes[source][0] // groups, *_pair(kernel)
        weights = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        biases = ops.Weights.of(self.random.normal(0, 0.3, outputs).astype(np.float32)) if bias else None
        return self.node(
            ops.Conv(ops.Weights.of(weights), biases, window(kernel, **sliding), groups, activation), source
        )

    def pool(self, source, kernel, **sliding):
        return self.node(ops.MaxPool(window(kernel, **sliding)), source)

    def add(self, *sources):
        return self.node(Merge(), *sources)

    def concat(self, *sources):
        return self.node(ops.Concat(), *sources)

    def graph(self, outputs=None):
        channels, height, width = self.shape
        outputs = outputs or unread_tensors(self.nodes)
        graph = Graph(
            input="in", channels=channels, nodes=tuple(self.nodes), outputs=outputs, declared_size=(width, height)
        )
        return with_size(graph, (width, height))


def write_pair(graph, folder, stem="model", fp16=False):
    folder.mkdir(parents=True, exist_ok=True)
    param, weights = folder / f"{stem}.param", folder / f"{stem}.bin"
    param.write_text(param_text(graph))
    with weights.open("wb") as file:
        write_bin(graph, file, fp16=fp16)
    return param, weights


def write_param(folder, *layers, weights=b""):
    """A pair from layer lines, with the header counted."""
    blobs = sum(int(line.split()[3]) for line in layers)
    (folder / "model.param").write_text("\n".join(["7767517", f"{len(layers)} {blobs}", *layers, ""]))
    (folder / "model.bin").write_bytes(weights)
    return folder / "model.param", folder / "model.bin"
