"""A program before it has addresses: steps whose arguments name buffers."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

from sightd.backends.planning.views import Constant, Order, View
from sightd.core.records import Shape
from sightd.graph import ops

FLOAT_BYTES = 4
POINTER_BYTES = 8
_TILES_PER_THREAD = 4
# Handing out a tile costs about as much as this many multiplications.
_MIN_TILE_WORK = 60_000


@dataclass(frozen=True)
class Table:
    """The sizes that one `struct kernel_table` was built with."""

    value_bytes: int
    lanes: int
    tile_rows: int
    tile_columns: int
    depthwise_pixels: int
    live_depth: int
    word_values: int
    splits_weight_words: int

    @property
    def is_half(self) -> bool:
        return self.value_bytes < FLOAT_BYTES


@dataclass(frozen=True)
class Target:
    table: Table
    threads: int

    def tiles_for(self, work: int) -> int:
        """How many tiles to cut `work` multiplications into: the same number for each thread."""
        if self.threads == 1 or work < _MIN_TILE_WORK:
            return 1
        return self.threads * min(_TILES_PER_THREAD, divide_up(work, 8 * _MIN_TILE_WORK * self.threads))


Fields = Mapping[str, "int | float | str | tuple[int, ...] | View | Constant | Fields"]
"""Those of a C struct. Text names an enumerator."""


@dataclass(frozen=True)
class Work:
    """What a step does, for a profile."""

    method: str = ""
    shape: str = ""
    multiplications: int = 0
    weight_bytes: int = 0
    is_int8: bool = False


@dataclass(frozen=True)
class Step:
    table: Table
    kernel: str
    """An entry of `struct kernel_table`."""
    struct: str
    fields: Fields
    tiles: int
    scratch_bytes: int = 0
    work: Work = Work()
    layer: str = ""


@dataclass(frozen=True)
class Plan:
    """Transfers name the caller's arrays by a buffer of no length, and get their addresses with each frame."""

    input_shape: Shape
    inputs: Mapping[Order, Step]
    """The transfer for each layout of the input that can be read as it is. One of them runs first."""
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


def tensor_fields(view: View) -> Fields:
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
}


def activation_fields(op: ops.Activation | None) -> Fields:
    if op is None:
        return {"kind": "ACTIVATION_NONE"}
    numbers = dict(zip(("first", "second"), astuple(op), strict=False))
    return {"kind": f"ACTIVATION_{_ACTIVATION_KINDS[type(op)]}", **numbers}
