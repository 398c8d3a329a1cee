"""One kernel launch, before it has a binary or addresses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sightd.backends.planning.views import TensorView
from sightd.graph import ops

Triple = tuple[int, int, int]
Defines = Mapping[str, str | int]
Sizes = Mapping[str, int | tuple[int, ...]]

_TYPES = {1: "char", 2: "half", 4: "float"}
_ACTIVATIONS = {
    ops.Leaky: "leaky",
    ops.Clip: "clip",
    ops.Sigmoid: "sigmoid",
    ops.Swish: "swish",
    ops.Mish: "mish",
    ops.HardSigmoid: "hard_sigmoid",
    ops.HardSwish: "hard_swish",
    ops.Quantized: "quantized",
}


@dataclass(frozen=True)
class Launch:
    kernel: str
    """The name of both the kernel's file and its function."""
    defines: Defines
    sizes: Sizes
    operands: tuple[TensorView | None, ...]
    items: Triple
    """The number of work-items that have work. Rounding up to whole groups may add more."""
    group: Triple
    local_bytes: int = 0
    """A kernel that uses local memory needs its whole group. Other kernels' groups shrink to the device's limit."""
    specialised: bool = False
    """Whether the sizes are compiled in. If not, one binary serves many layers."""


def types_of(source: TensorView, output: TensorView | None = None, lanes: int = 4) -> Defines:
    real, out_real = (_TYPES[view.buffer.value_bytes] for view in (source, output or source))
    return {"REAL": real, "OUT_REAL": out_real, "HALVES": real == "half", "LANES": lanes}


def literal(value: float) -> str:
    """Writes a float by its bits, which works for infinities and does not depend on the locale."""
    with np.errstate(over="ignore"):
        return f"as_float({int(np.float32(value).view(np.uint32)):#x}u)"


def activation_of(op: ops.Activation | None) -> str:
    """Returns the activation as an OpenCL expression in x."""
    return f"{_ACTIVATIONS[type(op)]}({', '.join(['x', *map(literal, vars(op).values())])})" if op else "x"


def group_for(across: int, max_width: int, items: int) -> Triple:
    """Returns a work-group of about `items` work-items that is no wider than the work."""
    width = min(max_width, 1 << (across - 1).bit_length())
    return width, max(1, items // width), 1


def shrink_group(group: Triple, max_items: int, max_sides: tuple[int, ...]) -> Triple:
    sides = [min(side, limit) for side, limit in zip(group, max_sides, strict=False)]
    while math.prod(sides) > max_items:
        sides[sides.index(max(sides))] //= 2
    return sides[0], sides[1], sides[2]
