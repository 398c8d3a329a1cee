"""A program before it has addresses: steps whose arguments name buffers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from sightd.core.records import Floats, Shape
from sightd.graph import ops

FLOAT_BYTES = 4
POINTER_BYTES = 8
_TILES_PER_THREAD = 4
# Handing out a tile costs about as much as this many multiplications.
_LEAST_TILE_WORK = 60_000


@dataclass(frozen=True)
class Target:
    """The sizes that the kernels were built with, and the threads that share the work."""

    lanes: int
    tile_columns: int
    depthwise_pixels: int
    threads: int

    def tiles_for(self, work: int) -> int:
        """How many tiles to cut `work` multiplications into: the same number for each thread."""
        if self.threads == 1 or work < _LEAST_TILE_WORK:
            return 1
        return self.threads * min(_TILES_PER_THREAD, divide_up(work, 8 * _LEAST_TILE_WORK * self.threads))


@dataclass(frozen=True, eq=False)
class Buffer:
    floats: int


@dataclass(frozen=True)
class View:
    """A tensor inside a buffer. The offset and the strides count floats."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: tuple[int, ...]

    @classmethod
    def new(cls, shape: Shape) -> "View":
        channels, height, width = shape
        return cls(Buffer(channels * height * width), 0, shape, (1, width * channels, channels))

    @property
    def is_channel_last(self) -> bool:
        return self.strides[0] == 1 and self.strides[1] == self.shape[2] * self.strides[2]

    def channels(self, first: int, count: int) -> "View":
        return replace(self, offset=self.offset + first * self.strides[0], shape=(count, *self.shape[1:]))

    def permuted(self, axes: tuple[int, ...]) -> "View":
        shape, strides = (tuple(values[axis] for axis in axes) for values in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def as_tensor(self) -> "Fields":
        """The fields of a `struct tensor`."""
        channels, height, width = self.shape
        return {
            "data": self,
            "height": height,
            "width": width,
            "channels": channels,
            "pixel_stride": self.strides[2],
        }


Constant = Callable[[], Floats]
"""Makes an array, but only once the whole plan is known to fit."""
Fields = Mapping[str, "int | float | View | Constant | Fields"]


@dataclass(frozen=True)
class Step:
    kernel: str
    """An entry of `struct kernel_table`."""
    struct: str
    fields: Fields
    tiles: int
    scratch_bytes: int = 0


@dataclass(frozen=True)
class Plan:
    input: View
    steps: tuple[Step, ...]
    outputs: Mapping[str, View]


def divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return divide_up(value, multiple) * multiple


def window_fields(window: ops.Window) -> Fields:
    return {
        "kernel_y": window.kernel[0],
        "kernel_x": window.kernel[1],
        "stride_y": window.stride[0],
        "stride_x": window.stride[1],
        "dilation_y": window.dilation[0],
        "dilation_x": window.dilation[1],
        "pad_top": window.padding.top,
        "pad_left": window.padding.left,
    }
