"""The steps of a program before memory is allocated, with arguments that name buffers."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

from sightd.backends.planning.views import Constant, Order, TensorView
from sightd.core.records import Shape
from sightd.graph import ops

FLOAT_BYTES = 4
POINTER_BYTES = 8
_TILES_PER_THREAD = 4
# Handing out a tile costs about as much as this many multiplications.
_MIN_TILE_WORK = 60_000


@dataclass(frozen=True)
class KernelTable:
    """The sizes that one `struct kernel_table` was built with."""

    value_bytes: int
    lanes: int
    tile_rows: int
    tile_columns: int
    depthwise_pixels: int
    live_depth: int
    staged_pixels: int = 0
    level_offset: int = 0
    dot_channels: int = 0
    dot_rate: int = 0
    splits_dots: int = 0

    @property
    def is_fp16(self) -> bool:
        return self.value_bytes == 2

    @property
    def dtype(self) -> str:
        return f"f{self.value_bytes}" if self.value_bytes > 1 else "u1" if self.level_offset else "i1"


@dataclass(frozen=True)
class Target:
    table: KernelTable
    threads: int

    def tiles_for(self, work: int) -> int:
        """Returns how many tiles to split `work` multiplications into, with the same number for each thread."""
        if self.threads == 1 or work < _MIN_TILE_WORK:
            return 1
        return self.threads * min(_TILES_PER_THREAD, divide_up(work, 8 * _MIN_TILE_WORK * self.threads))


Fields = Mapping[str, "int | float | str | tuple[int, ...] | TensorView | Constant | Fields"]
"""The fields of a C struct. A string is the name of an enumerator."""


@dataclass(frozen=True, slots=True)
class Work:
    """What a step does, for a profile."""

    method: str = ""
    shape: str = ""
    multiplications: int = 0
    weight_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Step:
    table: KernelTable
    kernel: str
    """The name of an entry in `struct kernel_table`."""
    struct: str
    fields: Fields
    tiles: int
    scratch_bytes: int = 0
    work: Work = Work()
    layer: str = ""


@dataclass(frozen=True)
class Plan:
    """A lowered graph. The caller's arrays are buffers of length 0, which get their addresses with each frame."""

    input_shape: Shape
    inputs: Mapping[Order, Step]
    """The transfer step for each input layout that can be read in place. One of them runs first."""
    steps: tuple[Step, ...]
    outputs: Mapping[str, tuple[Shape, Step]]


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


def tensor_fields(view: TensorView) -> Fields:
    channels, height, width = view.shape
    assert view.pixel_stride, "a window slides over channel-last grids only"
    return {"data": view, "height": height, "width": width, "channels": channels, "pixel_stride": view.pixel_stride}


_ACTIVATION_KINDS: dict[type, str] = {
    ops.Leaky: "LEAKY",
    ops.Clip: "CLIP",
    ops.Sigmoid: "SIGMOID",
    ops.Swish: "SWISH",
    ops.Mish: "MISH",
    ops.HardSigmoid: "HARD_SIGMOID",
    ops.HardSwish: "HARD_SWISH",
    ops.Quantized: "QUANTIZED",
}


def activation_fields(op: ops.Activation | None) -> Fields:
    if op is None:
        return {"kind": "ACTIVATION_NONE"}
    numbers = dict(zip(("first", "second"), astuple(op), strict=False))
    return {"kind": f"ACTIVATION_{_ACTIVATION_KINDS[type(op)]}", **numbers}
