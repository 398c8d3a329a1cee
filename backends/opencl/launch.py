"""One kernel launch, before it has a binary or addresses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sightd.backends.planning.views import View
from sightd.graph import ops

Triple = tuple[int, int, int]
Defines = Mapping[str, str | int]
Sizes = Mapping[str, int | tuple[int, ...]]

_ACTIVATIONS = {
    ops.Leaky: "leaky",
    ops.Clip: "clip",
    ops.Sigmoid: "sigmoid",
    ops.Swish: "swish",
    ops.Mish: "mish",
    ops.HardSigmoid: "hard_sigmoid",
    ops.HardSwish: "hard_swish",
}


@dataclass(frozen=True)
class Launch:
    kernel: str
    """The name of both its file and its function."""
    defines: Defines
    sizes: Sizes
    operands: tuple[View | None, ...]
    items: Triple
    """The work-items that have work. Whole groups may add more."""
    group: Triple
    local_bytes: int = 0
    """A kernel that uses local memory needs its whole group. Any other's shrinks to what the device allows."""
    specialised: bool = False
    """Whether the sizes are compiled in. If not, one binary serves many layers."""


def types_of(source: View, output: View | None = None, lanes: int = 4) -> Defines:
    real, out_real = ("half" if view.buffer.value_bytes == 2 else "float" for view in (source, output or source))
    return {"REAL": real, "OUT_REAL": out_real, "HALVES": real == "half", "LANES": lanes}


def literal(value: float) -> str:
    """As bits, which also spell an infinity and do not depend on the locale."""
    with np.errstate(over="ignore"):
        return f"as_float({int(np.float32(value).view(np.uint32)):#x}u)"


def activation_of(op: ops.Activation | None) -> str:
    """An expression in x."""
    return f"{_ACTIVATIONS[type(op)]}({', '.join(['x', *map(literal, vars(op).values())])})" if op else "x"


def group_for(across: int, most_across: int, items: int) -> Triple:
    """No wider than the work is, and as much taller."""
    width = min(most_across, 1 << (across - 1).bit_length())
    return width, max(1, items // width), 1


def shrunk(group: Triple, most: int, most_sides: tuple[int, ...]) -> Triple:
    sides = [min(side, limit) for side, limit in zip(group, most_sides, strict=False)]
    while math.prod(sides) > most:
        sides[sides.index(max(sides))] //= 2
    return sides[0], sides[1], sides[2]
