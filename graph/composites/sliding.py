"""Layers that expand into convolutions."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from sightd.core.records import Floats
from sightd.graph import ops
from sightd.graph.symbolic import Composite, ShapeError, Stride, Tensor, show


def with_explicit_padding(window: ops.Window, x: Tensor) -> ops.Window:
    pads: list[int] = []
    for axis, side in enumerate(x.grid()[1:]):
        before, after = window.padding[2 * axis : 2 * axis + 2]
        extent, stride = window.extent[axis], window.stride[axis]
        if window.rounding == "ceil":
            after += -max(0, side + before + after - extent) % stride
        elif window.rounding != "floor":
            before, after = _split_padding(max(0, extent + (side - 1) // stride * stride - side), window.rounding)
        pads += before, after
    return replace(window, padding=ops.Padding(*pads), rounding="floor")


def _split_padding(total: int, rounding: ops.Rounding) -> ops.Pair:
    before = total // 2 if rounding == "same_upper" else total - total // 2
    return before, total - before


def window_stride(window: ops.Window) -> Stride:
    return Fraction(window.stride[0]), Fraction(window.stride[1])


def convolve(op: ops.Conv, x: Tensor, padding: float = 0) -> Tensor:
    if x.rank == 1 and op.window.kernel == (1, 1) and op.groups == 1:
        return Dense(replace(op, window=ops.Window((1, 1)))).expand(x)
    if x.rank == 2:
        x = x.reshape(1, *x.shape)
    if op.quantization and not x.is_int8:
        x = x.apply(ops.Quantize(op.quantization.input_scale))
    window = with_explicit_padding(op.window, x)
    if padding:
        x = x.apply(ops.Pad(((0, 0), window.padding[:2], window.padding[2:]), padding))
        window = replace(window, padding=ops.Padding())
    return x.apply(op if window == op.window else replace(op, window=window))


@dataclass(frozen=True)
class PaddedConv(Composite):
    """A convolution that pads with a value other than zero."""

    conv: ops.Conv
    value: float

    @property
    def stride(self) -> Stride:
        return window_stride(self.conv.window)

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        return convolve(self.conv, x, self.value)


@dataclass(frozen=True)
class Dense(Composite):
    """A fully connected layer, applied to each row of a matrix that fits the weights, or else to the whole input."""

    conv: ops.Conv

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        inputs, outputs = self.conv.in_channels, self.conv.out_channels
        if x.rank == 2 and x.shape[1] == inputs:
            return convolve(self.conv, x.permute(1, 0).reshape(inputs, 1, -1)).reshape(outputs, -1).permute(1, 0)
        if math.prod(x.shape) != inputs:
            raise ShapeError(f"its weights are for {inputs} values, but it reads {show(x.shape)}")
        return convolve(self.conv, x.reshape(inputs, 1, 1)).reshape(outputs)


class _Phase(NamedTuple):
    """The convolution that gives every stride-th output along one axis."""

    taps: list[int]
    dilation: int
    padding: ops.Pair


@dataclass(frozen=True)
class Deconv(Composite):
    """A transposed convolution, computed as one plain convolution for each position within a stride.

    The window's padding is cut from the result. With a `same` rounding, everything beyond `size` is cut.
    """

    conv: ops.Conv
    extra: ops.Pair = (0, 0)
    size: ops.Pair | None = None

    @property
    def stride(self) -> Stride:
        down, across = window_stride(self.conv.window)
        return 1 / down, 1 / across

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        window, sides = self.conv.window, x.grid()[1:]
        full = [(sides[axis] - 1) * window.stride[axis] + window.extent[axis] + self.extra[axis] for axis in (0, 1)]
        cells = [-(-full[axis] // window.stride[axis]) for axis in (0, 1)]
        phases = product(*(self._phases(axis, cells[axis] - sides[axis]) for axis in (0, 1)))
        first, *rest = (x.apply(self._phase_conv(*pair)) for pair in phases)
        y = first.apply(ops.Concat(), *rest).reshape(*window.stride, -1, *cells).permute(2, 3, 0, 4, 1)
        y = y.reshape(self.conv.out_channels, cells[0] * window.stride[0], -1)
        for axis in (0, 1):
            before, after = window.padding[2 * axis : 2 * axis + 2]
            if self.size and window.rounding != "floor":
                before, after = _split_padding(full[axis] - self.size[axis], window.rounding)
            if after < 0:
                raise ShapeError(f"it cannot reach {show(self.size or ())} from {show(x.shape)}")
            y = y.slice(1 + axis, before, full[axis] - after)
        return y

    def _phases(self, axis: int, growth: int) -> list[_Phase]:
        window = self.conv.window
        stride, dilation = window.stride[axis], window.dilation[axis]
        phases = []
        for phase in range(stride):
            taps = [tap for tap in reversed(range(window.kernel[axis])) if tap * dilation % stride == phase]
            lags = [tap * dilation // stride for tap in taps] or [0]
            phases.append(_Phase(taps, dilation // math.gcd(dilation, stride), (lags[0], growth - lags[-1])))
        return phases

    def _phase_conv(self, down: _Phase, across: _Phase) -> ops.Conv:
        kernel = len(down.taps) or 1, len(across.taps) or 1
        shape = (*self.conv.weights.shape[:2], *kernel)

        def read() -> Floats:
            if not down.taps or not across.taps:
                return np.zeros(shape, np.float32)
            return self.conv.weights.read()[:, :, down.taps][..., across.taps]

        padding = ops.Padding(*down.padding, *across.padding)
        window = ops.Window(kernel, dilation=(down.dilation, across.dilation), padding=padding)
        return replace(self.conv, weights=ops.Weights(shape, read), window=window)


@dataclass(frozen=True)
class MeanPool(Composite):
    window: ops.Window
    counts_padding: bool

    @property
    def stride(self) -> Stride:
        return window_stride(self.window)

    @property
    def keeps_channels(self) -> bool:
        return True

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        window, area = with_explicit_padding(self.window, x), math.prod(self.window.kernel)
        if self.window.rounding.startswith("same") and not self.counts_padding:
            # ncnn applies the padding that it computes, but leaves out of the mean only what the layer states.
            x = x.apply(ops.Pad(((0, 0), window.padding[:2], window.padding[2:])))
            top, bottom, left, right = self.window.padding
            x = x.slice(1, top, x.shape[1] - bottom).slice(2, left, x.shape[2] - right)
            window = replace(self.window, rounding="floor")
        shape = (x.shape[0], 1, *window.kernel)
        y = x.apply(ops.Conv(ops.Weights(shape, lambda: np.full(shape, 1 / area, np.float32)), None, window, shape[0]))
        if self.counts_padding or not any(window.padding):
            return y

        def corrections() -> Floats:
            counts = []
            for axis in (0, 1):
                starts = np.arange(y.shape[1 + axis]) * window.stride[axis] - window.padding[2 * axis]
                counts.append(np.diff(np.clip([starts, starts + window.kernel[axis]], 0, x.shape[1 + axis]), axis=0))
            with np.errstate(divide="ignore"):
                return np.asarray(area / np.outer(*counts)[None], np.float32)

        return y.combine("mul", ops.Weights((1, *y.shape[1:]), corrections))


@dataclass(frozen=True)
class LocalResponse(Composite):
    """Computes x * (bias + alpha * the mean of its neighbours' squares) ** -beta."""

    across_channels: bool
    size: int
    alpha: float
    beta: float
    bias: float

    def expand(self, x: Tensor, *others: Tensor) -> Tensor:
        squares, reach, channels = x.apply(ops.Math("square")), _split_padding(self.size - 1, "same_lower"), x.grid()[0]
        if self.across_channels:
            padded = squares.apply(ops.Pad((reach, (0, 0), (0, 0))))
            total = padded.slice(0, 0, channels)
            for shift in range(1, self.size):
                total = total.combine("add", padded.slice(0, shift, shift + channels))
            energy = total.scaled(self.alpha / self.size)
        else:
            window = ops.Window((self.size, self.size), padding=ops.Padding(*reach, *reach))
            energy = MeanPool(window, counts_padding=True).expand(squares).scaled(self.alpha)
        return x.combine("mul", energy.combine("add", self.bias).combine("pow", -self.beta))


def conv_in(op: object) -> ops.Conv | None:
    """Returns the convolution that an operator is or contains, if any."""
    inner = op.conv if isinstance(op, PaddedConv | Dense | Deconv) else op
    return inner if isinstance(inner, ops.Conv) else None
