"""A network: nodes in running order, each of which writes one named tensor."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

from sightd.core.errors import ModelError, excerpt, suggest
from sightd.core.records import Shape, Size
from sightd.graph.arrays import arrays_of
from sightd.graph.ops import Conv, MatMul, Op, Permute
from sightd.graph.symbolic import AnyOp

Op_co = TypeVar("Op_co", bound=AnyOp, covariant=True)


@dataclass(frozen=True)
class Node(Generic[Op_co]):
    name: str
    op: Op_co
    inputs: tuple[str, ...]
    output: str
    place: str = field(default="", compare=False)
    """The file and line that declared the node."""
    needs_fp32: bool = False
    """Whether the model's file says that this node must not run in fp16."""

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
    """The settings of a YOLO detection-output layer, which is removed from the graph."""

    classes: int
    scales: tuple[YoloScale, ...]
    nms_iou: float = 0.45
    new_coords: bool = False


@dataclass(frozen=True)
class SsdDecoding:
    """The settings of SSD's detection-output layer.

    The graph's outputs are its offsets, scores and priors, in order.
    """

    classes: int | None
    """The count includes the background. It is None in MXNet's form, where the scores are (classes, priors)."""
    variances: tuple[float, ...]
    """The variances to use for priors that have none."""
    nms_iou: float


@dataclass(frozen=True)
class NmsDecoding:
    """The settings of a non-maximum suppression, which is removed from the graph with all that follows it."""

    nms_iou: float
    centres: bool
    """Whether it reads a box as its centre and sides, and not as its corners."""


class Tracer(Protocol):
    """Makes the nodes of a file whose own operators compute with shapes, so that each size has other nodes."""

    @property
    def names(self) -> Collection[str]:
        """The tensors that can be outputs."""

    def nodes(self, size: Size, outputs: tuple[str, ...]) -> tuple[Node[Op], ...]: ...


@dataclass(frozen=True, kw_only=True)
class Graph:
    input: str
    channels: int
    nodes: tuple[Node[AnyOp], ...]
    outputs: tuple[str, ...]
    declared_size: Size | None = None
    letterbox: bool = False
    yolo: YoloDecoding | None = None
    ssd: SsdDecoding | None = None
    nms: NmsDecoding | None = None
    tracer: Tracer | None = None
    """If this is set, `nodes` are right for one size and the file's own outputs only."""
    any_size: bool = False
    """Whether the file says that its input's sides are free."""
    stride: int | None = None
    """The width in pixels of the coarsest cells, where the nodes' strides do not tell it."""
    takes_bytes: bool = False
    """Whether the file declares its input as 8-bit pixels, which it scales itself."""
    labels: tuple[str, ...] | None = None
    task: str | None = None
    """The labels and the task, such as `detect`, are those in the file's metadata."""
    from_ultralytics: bool = False
    """Whether that metadata is Ultralytics'. Other exporters use the same keys for models that want other pictures."""

    @property
    def unsized(self) -> "Graph":
        """The graph as it was read from its file."""
        return self

    def convolutions(self) -> Iterator[tuple[Node[AnyOp], Conv]]:
        return ((node, node.op) for node in self.nodes if isinstance(node.op, Conv))

    def use_counts(self) -> Counter[str]:
        """Counts how often each tensor is read, by a node or as an output."""
        return Counter([*self.outputs, *(name for node in self.nodes for name in node.inputs)])

    def parameter_count(self) -> int:
        return sum(array.size for node in self.unsized.nodes for array in arrays_of(node.op))

    def with_outputs(self, names: tuple[str, ...]) -> "Graph":
        known = {self.input, *(self.tracer.names if self.tracer else (node.output for node in self.unsized.nodes))}
        if not names:
            raise ModelError("outputs names no blob; leave it out to get the graph's own outputs")
        for name in names:
            if name not in known:
                hint = f"the graph's own outputs are {', '.join(self.outputs)}"
                raise ModelError(f"no blob {excerpt(name)} can be computed ({hint}); {suggest(name, known)}", "outputs")
        return replace(self.unsized, outputs=tuple(dict.fromkeys(names)))


@dataclass(frozen=True, kw_only=True)
class SizedGraph(Graph):
    """A graph at one input size: it holds no composite, every shape is known and every padding is explicit."""

    nodes: tuple[Node[Op], ...]
    shapes: Mapping[str, Shape]
    source: Graph

    @property
    def unsized(self) -> Graph:
        return self.source

    @property
    def size(self) -> Size:
        _, height, width = self.shapes[self.input]
        return width, height

    def operation_count(self) -> int:
        """Counts the multiplications and additions of one frame's convolutions and matrix products."""
        return 2 * sum(self._terms(node) * math.prod(self.shapes[node.output]) for node in self.nodes)

    def _terms(self, node: Node[Op]) -> int:
        if isinstance(node.op, Conv):
            return math.prod(node.op.weights.shape[1:])
        return self.shapes[node.inputs[0]][-1] if isinstance(node.op, MatMul) else 0

    def channel_axis(self, tensor: str) -> int:
        """Returns a grid's channel axis, after any permutations at the end of the graph, or 0 for other ranks."""
        if len(self.shapes[tensor]) != 3:
            return 0
        axes = [0, 1, 2]
        for node in reversed(self.nodes):
            if node.output == tensor and isinstance(node.op, Permute):
                tensor, axes = node.inputs[0], [node.op.axes[axis] for axis in axes]
        return axes.index(0)


def unread_tensors(nodes: Sequence[Node[AnyOp]]) -> tuple[str, ...]:
    read = {name for node in nodes for name in node.inputs}
    return tuple(node.output for node in nodes if node.output not in read)
