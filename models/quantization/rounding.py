"""Chooses the levels of tensors and of weights."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sightd.backends.numpy.operators import function_for
from sightd.core.records import Floats
from sightd.graph import ops
from sightd.models.quantization.equalization import by_weight

_STEPS, _LOWEST = 255, -128
_MIN_SCALE = 1e-20
# Beyond this, each activation is flat or straight.
_SATURATED = 16


def levels_for(low: float, high: float) -> ops.Quantized:
    """The range holds 0, which gets a level of its own, since padding and ReLU give it exactly."""
    scale = float(np.float32(max((high - low) / _STEPS, _MIN_SCALE)))
    return ops.Quantized(scale, _LOWEST + round(-low / scale))


def quantized_conv(conv: ops.Conv, mean: Floats, rounded_mean: Floats) -> ops.Conv:
    """Rounds each output's weights to a symmetric scale of their own.

    The bias makes up for what rounding the weights and the input does to each output's mean. It takes the means of
    the input's channels, before and after their rounding.
    """
    exact = conv.weights.read()
    peaks = abs(exact).max(axis=(1, 2, 3), keepdims=True)
    scales = np.where(peaks > _MIN_SCALE, peaks / ops.INT8_LIMIT, 1).astype(np.float32)
    whole = _rounded_kernels(exact / scales)
    levels = ops.Levels(tuple(scales.ravel().tolist()), (0,) * len(scales))

    def mean_output(kernels: Floats, inputs: Floats) -> Floats:
        return np.asarray((kernels.sum(axis=(2, 3)) * by_weight(conv, inputs)).sum(axis=1))

    weights = ops.Weights(whole.shape, lambda: whole * scales, levels=levels)
    bias = mean_output(exact, mean) - mean_output(weights.read(), rounded_mean) + (conv.bias.read() if conv.bias else 0)
    return replace(conv, weights=weights, bias=ops.Weights.of(bias.astype(np.float32)))


def _rounded_kernels(weights: Floats) -> NDArray[np.int8]:
    """Rounds so that each kernel keeps its sum (Guo et al. 2022).

    Neighbouring pixels are alike, so the error of the sum matters most: an edge filter must not answer to brightness.
    """
    kernels = weights.reshape(-1, weights.shape[2] * weights.shape[3])
    whole = np.rint(kernels)
    errors = whole - kernels
    excess = np.rint(errors.sum(axis=1))
    while len(rows := np.flatnonzero(excess)):
        direction = np.sign(excess[rows])
        # The weight that was nearest to being rounded the other way now is.
        places = rows, (errors[rows] * direction[:, None]).argmax(axis=1)
        whole[places] -= direction
        errors[places] -= direction
        excess[rows] -= direction
    return whole.clip(-ops.INT8_LIMIT, ops.INT8_LIMIT).astype(np.int8).reshape(weights.shape)


def levels_before(activation: ops.Activation, after: ops.Quantized) -> ops.Quantized:
    """Returns levels for an activation's input, which cover only the part where its rounded result still changes."""
    top = (ops.INT8_LIMIT - after.zero_point) * after.scale
    inputs = np.linspace(-_SATURATED, top + _SATURATED, 8192, dtype=np.float32)
    with np.errstate(over="ignore"):
        results = function_for(after, inputs.shape)(function_for(activation, inputs.shape)(inputs))
    changing = inputs[:-1][results[:-1] != results[1:]]
    # With a margin, all that lies below the range surely gives the result of the far tail.
    return levels_for(1.1 * float(changing.min(initial=0)), float(changing.max(initial=0)) + after.scale)
