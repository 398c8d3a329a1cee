"""A convolution or pooling layer, and the kernel variants that can run it."""

import functools
import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sightd.backends.opencl.cache import digest
from sightd.backends.planning.views import TensorView
from sightd.graph import ops


@dataclass(frozen=True, eq=False)
class Job:
    """A convolution or pooling layer. All its tensors are channel-last grids."""

    op: ops.Conv | ops.MaxPool
    source: TensorView
    output: TensorView
    residual: TensorView | None = None

    @property
    def groups(self) -> int:
        return self.op.groups if isinstance(self.op, ops.Conv) else self.source.shape[0]

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.source.shape[0] == self.output.shape[0]

    @property
    def value_bytes(self) -> int:
        return self.source.buffer.value_bytes

    @property
    def multiplications(self) -> int:
        """The number of multiplications without Winograd."""
        return self.op.weights.size * math.prod(self.output.shape[1:]) if isinstance(self.op, ops.Conv) else 0

    @functools.cached_property
    def key(self) -> str:
        """A digest that is equal for layers that run at the same speed."""
        grids = [(view.shape, is_aligned(view.shape[0], view)) for view in (self.source, self.output)]
        return digest(type(self.op).__name__, self.op.window, self.groups, self.value_bytes, grids)


def pitch_of(view: TensorView | None) -> int:
    return (view and view.pixel_stride) or 0


def is_aligned(channels: int, *views: TensorView | None, lanes: int = 4) -> bool:
    return channels % lanes == 0 and not any(view.offset % lanes or pitch_of(view) % lanes for view in views if view)


class Variant(NamedTuple):
    kernel: Literal["gemm", "gemm_local", "direct", "sliding"]
    rows: int
    quads: int
    """A work-item computes `rows` pixels and `quads` groups of four output channels."""
    group_x: int
    group_y: int
    depth: int = 1
    """The groups of four input channels in one step."""
    slices: int = 1
    """The number of sets of work-items in a group that divide a step among them."""
    splits: int = 1
    """The number of work-groups that divide the input channels among them. Adding their sums takes another launch."""
    winograd: int = 0
    """The side of a patch of outputs, or 0 for the plain method."""
    lanes: int = 1
    """The channels for each work-item of Winograd's transforms."""
    specialised: bool = False

    @property
    def group_items(self) -> int:
        return self.group_x * self.group_y * self.slices

    def local_bytes(self, value_bytes: int) -> int:
        if self.kernel != "gemm_local":
            return 0
        rows, quads = self.rows * self.group_y, self.quads * self.group_x
        stages = 2 * (rows * (self.depth | 1) + 4 * self.depth * quads) * 4 * value_bytes
        return max(stages, 16 * self.slices * rows * quads if self.slices > 1 else 0)

    def __str__(self) -> str:
        method = f"winograd_f{self.winograd}_" if self.winograd else ""
        shares = self.splits * self.slices
        return f"{method}{self.kernel}_{self.rows}x{4 * self.quads}{f'_split{shares}' if shares > 1 else ''}"


class Product(NamedTuple):
    """The matrices that a variant multiplies."""

    batches: int
    rows: int
    columns: int
    channels: int
    taps: int

    @classmethod
    def of(cls, job: Job, winograd: int) -> "Product":
        (columns, height, width), channels = job.output.shape, job.source.shape[0]
        if winograd:
            patches = math.ceil(height / winograd) * math.ceil(width / winograd)
            return cls((winograd + 2) ** 2, patches, columns, channels, 1)
        groups = 1 if job.is_depthwise else job.groups
        return cls(groups, height * width, columns // groups, channels // groups, math.prod(job.op.window.kernel))

    @property
    def column_quads(self) -> int:
        return math.ceil(self.columns / 4)

    @property
    def channel_quads(self) -> int:
        return math.ceil(self.channels / 4)
