"""The operators that a backend runs. Shapes and axes are in NumPy's order, and pairs are (height, width).

Windows slide over tensors of (channels, height, width). The other operators take any rank.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Floats, Shape

Pair = tuple[int, int]
Rounding = Literal["floor", "ceil", "same_upper", "same_lower"]
Indices = NDArray[np.int32]
MathFunction = Literal[
    "abs", "neg", "floor", "ceil", "square", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos",
    "atan", "reciprocal", "tanh", "log10", "round", "trunc", "sign", "expm1", "sinh", "asinh", "cosh", "acosh",
    "atanh", "log1p", "erf",
]  # fmt: skip
Fold = Literal["add", "mul", "max", "min"]
BinaryFunction = Fold | Literal[
    "sub", "div", "prelu", "pow", "atan2", "fmod", "logaddexp", "floordiv", "remainder", "greater", "equal",
]  # fmt: skip

INT8_LIMIT = 127


class Levels(NamedTuple):
    """Says that each weight is exactly (q - zero point) * scale, for a whole q from -128 to 127.

    There is one pair in all, or one for each output. Unsigned values are shifted by 128, with their zero points.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Weights:
    """An array that is read when it is needed, so that a model never sits in memory twice."""

    shape: Shape
    read: Callable[[], Floats]
    depth: int = 0
    """The number of changes that have been applied to the stored array."""
    levels: Levels | None = None
    """The scales of weights that a file stores quantized. Any change to the array drops them."""

    @classmethod
    def of(cls, array: Floats) -> "Weights":
        return cls(array.shape, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def changed(self, change: Callable[[Floats], Floats]) -> "Weights":
        def read() -> Floats:
            with np.errstate(all="ignore"):
                return change(self.read())

        return Weights(self.shape, read, self.depth + 1)

    def reshaped(self, shape: Shape) -> "Weights":
        return Weights(shape, lambda: self.read().reshape(shape))


class Padding(NamedTuple):
    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


@dataclass(frozen=True)
class Window:
    """How a kernel slides. Sizing a graph turns every rounding into `floor` with explicit padding."""

    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = Padding()  # noqa: RUF009
    rounding: Rounding = "floor"

    @property
    def extent(self) -> Pair:
        return (self.dilation[0] * (self.kernel[0] - 1) + 1, self.dilation[1] * (self.kernel[1] - 1) + 1)


@dataclass(frozen=True)
class Leaky:
    """Computes x, or slope * x below zero. A slope of 0 is ReLU."""

    slope: float


@dataclass(frozen=True)
class Sigmoid:
    pass


@dataclass(frozen=True)
class Clip:
    low: float
    high: float


@dataclass(frozen=True)
class HardSigmoid:
    """Computes slope * x + offset, clipped to 0 and 1."""

    slope: float
    offset: float


@dataclass(frozen=True)
class HardSwish:
    """Computes x times its `HardSigmoid`."""

    slope: float
    offset: float


@dataclass(frozen=True)
class Swish:
    """Computes x * sigmoid(x)."""


@dataclass(frozen=True)
class Mish:
    """Computes x * tanh(log(1 + exp(x)))."""


@dataclass(frozen=True)
class Quantized:
    """Rounds to the nearest (q - zero_point) * scale for a whole q from -128 to 127, with ties to even.

    This is ONNX's quantization and dequantization in one, so a backend may keep the result as the 8-bit q.
    """

    scale: float
    zero_point: int


Activation = Leaky | Clip | Sigmoid | Swish | Mish | HardSigmoid | HardSwish | Quantized


@dataclass(frozen=True)
class Quantize:
    """Computes x * scale, rounded half away from zero and clipped to `INT8_LIMIT`."""

    scale: Weights


ToLevels = Quantize | Quantized


def quantized(values: Floats, scale: Floats) -> Floats:
    scaled = np.clip(values * scale, -INT8_LIMIT, INT8_LIMIT)
    whole = np.trunc(scaled)
    return np.asarray(whole + np.trunc(2 * (scaled - whole)), np.float32)


@dataclass(frozen=True)
class Quantization:
    """The scales that make a convolution an exact integer sum, which is then scaled back."""

    weight_scales: Weights
    """There is one scale in all, one for each group, or one for each output."""
    input_scale: Weights
    output_scale: Weights | None = None
    """If this is set, the result is quantized too."""

    def multipliers(self, outputs: int) -> Floats:
        """Returns the factor that scales each output's integer sum back to a float."""
        with np.errstate(all="ignore"):
            scales = self.weight_scales.read().repeat(outputs // self.weight_scales.size) * self.input_scale.read()
            return np.nan_to_num(1 / scales, posinf=0, neginf=0).astype(np.float32)


@dataclass(frozen=True)
class Conv:
    """Computes activation(convolution + bias), plus a second input when a residual add has been fused."""

    weights: Weights
    """The shape is (outputs, inputs / groups, kernel height, kernel width)."""
    bias: Weights | None
    window: Window
    groups: int = 1
    activation: Activation | None = None
    quantization: Quantization | None = None
    residual_first: bool = False
    """Whether the second input is added before the activation."""
    input_levels: Quantized | None = None
    """If this is set, the input and the weights both lie on levels, and their sums are exact."""
    output_levels: Quantized | None = None
    """The rounding that follows such a convolution's activation. `graph.int8.Scaling` has the arithmetic."""

    @property
    def out_channels(self) -> int:
        return self.weights.shape[0]

    @property
    def in_channels(self) -> int:
        return self.weights.shape[1] * self.groups

    @property
    def output_scale(self) -> Weights | None:
        return self.quantization.output_scale if self.quantization else None

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.in_channels == self.out_channels

    @property
    def is_integer(self) -> bool:
        return bool(self.quantization or self.input_levels)

    @property
    def rounding(self) -> ToLevels | None:
        return Quantize(self.output_scale) if self.output_scale else self.output_levels


@dataclass(frozen=True)
class MaxPool:
    """Padding counts as the lowest float."""

    window: Window


@dataclass(frozen=True)
class Math:
    function: MathFunction


@dataclass(frozen=True)
class Binary:
    """Combines two tensors of one rank, broadcasting axes of length 1.

    `prelu` takes its slope from the second, and a comparison gives 1 or 0.
    """

    function: BinaryFunction


@dataclass(frozen=True)
class Reduce:
    """Reduces an axis to a length of 1."""

    function: Fold
    axis: int


@dataclass(frozen=True)
class Softmax:
    axis: int


@dataclass(frozen=True)
class MatMul:
    """Multiplies over the last two axes of two tensors of one rank. The other axes broadcast from a length of 1."""


@dataclass(frozen=True, eq=False)
class Resample:
    """Position i along the axis becomes the sum over t of weights[i, t] * x[indices[i, t]]."""

    axis: int
    indices: Indices
    weights: Floats


@dataclass(frozen=True)
class TopK:
    """Gives the indices of the greatest values along the axis, as floats.

    The greatest comes first, of equal values the earlier one, and NaN last.
    """

    axis: int
    count: int


@dataclass(frozen=True)
class Gather:
    """Picks along the axis by the indices in a second tensor of the same rank. The other axes broadcast.

    A negative index counts from the end, and one that is out of range picks the first value.
    """

    axis: int


@dataclass(frozen=True, eq=False)
class Take:
    """Gathers along the axis. When a concatenation has been fused, the indices run over both inputs in turn."""

    axis: int
    indices: Indices


@dataclass(frozen=True)
class Concat:
    axis: int = 0


@dataclass(frozen=True)
class Slice:
    axis: int
    start: int
    stop: int


@dataclass(frozen=True)
class Pad:
    amounts: tuple[Pair, ...]
    """The padding before and after each axis."""
    value: float = 0.0


@dataclass(frozen=True)
class Upsample:
    """Repeats each pixel."""

    factor: Pair


@dataclass(frozen=True)
class Permute:
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Reshape:
    shape: Shape


@dataclass(frozen=True)
class Identity:
    pass


@dataclass(frozen=True)
class Constant:
    values: Weights


Computation = (
    Conv | MaxPool | Activation | Quantize | Math | Binary | Reduce | Softmax | MatMul | Resample | TopK | Gather
)
Movement = Take | Concat | Slice | Pad | Upsample | Permute | Reshape | Identity | Constant
Op = Computation | Movement
