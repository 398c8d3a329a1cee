"""A network: nodes in running order, each of which writes one named tensor."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from sightd.core.errors import ModelError, excerpt, suggest
from sightd.core.records import Shape, Size
from sightd.graph.ops import Conv, Op, Permute


@dataclass(frozen=True)
class Node:
    name: str
    op: Op
    inputs: tuple[str, ...]
    output: str
    place: str = field(default="", compare=False)
    """The file and line that declared it."""

    def error(self, problem: str, setting: str = "") -> ModelError:
        return ModelError(f"{self.place + ': ' if self.place else ''}{self.name}: {problem}", setting)


@dataclass(frozen=True)
class YoloScale:
    tensor: str
    anchors: tuple[tuple[float, float], ...]
    stride: float | None = None
    """The input pixels per cell that the anchors assume, where the file states it."""
    scale_x_y: float = 1.0


@dataclass(frozen=True)
class YoloDecoding:
    """What the detection-output layer said, before it was cut off."""

    classes: int
    scales: tuple[YoloScale, ...]
    nms_iou: float = 0.45
    new_coords: bool = False


@dataclass(frozen=True)
class SsdDecoding:
    """What SSD's detection-output layer said. The graph's outputs are its offsets, scores and priors, in order."""

    classes: int | None
    """With the background. None in MXNet's form, where the scores are (classes, priors)."""
    variances: tuple[float, ...]
    """For priors that carry none."""
    nms_iou: float


@dataclass(frozen=True, kw_only=True)
class Graph:
    input: str
    channels: int
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    declared_size: Size | None = None
    letterbox: bool = False
    yolo: YoloDecoding | None = None
    ssd: SsdDecoding | None = None

    def convolutions(self) -> Iterator[tuple[Node, Conv]]:
        return ((node, node.op) for node in self.nodes if isinstance(node.op, Conv))

    def use_counts(self) -> Counter[str]:
        """How often each tensor is read, by a node or as an output."""
        return Counter([*self.outputs, *(name for node in self.nodes for name in node.inputs)])

    def parameter_count(self) -> int:
        return sum(op.weights.size + (op.bias.size if op.bias else 0) for _, op in self.convolutions())

    def channel_axis(self, tensor: str) -> int:
        """Where a tensor's channels are, after any permutations at the end of the graph."""
        axes = [0, 1, 2]
        for node in reversed(self.nodes):
            if node.output == tensor and isinstance(node.op, Permute):
                tensor, axes = node.inputs[0], [node.op.axes[axis] for axis in axes]
        return axes.index(0)

    def with_outputs(self, names: tuple[str, ...]) -> "Graph":
        known = {self.input, *(node.output for node in self.nodes)}
        if not names:
            raise ModelError("outputs names no blob; leave it out to get the graph's own outputs")
        for name in names:
            if name not in known:
                hint = f"the graph's own outputs are {', '.join(self.outputs)}"
                raise ModelError(f"no blob {excerpt(name)} can be computed ({hint}); {suggest(name, known)}", "outputs")
        return replace(self, outputs=tuple(dict.fromkeys(names)))


@dataclass(frozen=True, kw_only=True)
class SizedGraph(Graph):
    """A graph at one input size: every shape is known and every padding is explicit."""

    shapes: Mapping[str, Shape]

    @property
    def size(self) -> Size:
        _, height, width = self.shapes[self.input]
        return width, height

    def operation_count(self) -> int:
        """The convolutions' multiplications and additions for one frame."""
        return sum(
            2 * op.weights.size * self.shapes[node.output][1] * self.shapes[node.output][2]
            for node, op in self.convolutions()
        )


def unread_tensors(nodes: list[Node]) -> tuple[str, ...]:
    read = {name for node in nodes for name in node.inputs}
    return tuple(node.output for node in nodes if node.output not in read)
