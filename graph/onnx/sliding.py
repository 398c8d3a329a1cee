"""Converts convolutions and pooling, over one or two axes."""

from collections.abc import Callable
from dataclasses import replace

from sightd.core import limits
from sightd.core.records import Shape
from sightd.graph import ops
from sightd.graph.composites.sliding import Deconv, LocalResponse, MeanPool, with_explicit_padding
from sightd.graph.onnx.calls import Call, Converter, UnsupportedError
from sightd.graph.onnx.values import FLOAT, Value, concatenate
from sightd.graph.onnx.weights import as_weights
from sightd.graph.symbolic import ShapeError, Tensor, show

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def on_grids(call: Call, x: Value, compute: Callable[[Tensor], Tensor]) -> Value:
    """Applies a function of (channels, height, width) to each item of a batch. A single axis is the width."""
    if x.rank not in (3, 4):
        raise UnsupportedError(f"over {x.rank - 2} axes")
    if x.shape[1] > limits.MAX_CHANNELS:
        raise ShapeError(f"its {show(x.shape)} input is over the limit of {limits.MAX_CHANNELS:,} channels")
    results = []
    for item in range(x.shape[0]):
        grid = compute(x.slice(0, item, item + 1).tensor(call.emit, (x.shape[1], *_pair(x.shape[2:], 1))))
        results.append(Value((1, grid.shape[0], *grid.shape[5 - x.rank :]), x.dtype, grid))
    return concatenate(results, 0)


def _pair(values: Shape, default: int) -> ops.Pair:
    if len(values) > 2:
        raise UnsupportedError(f"over {len(values)} axes")
    down, across = (default, default, *values)[-2:]
    return down, across


def _window(call: Call, kernel: Shape) -> ops.Window:
    sides, stride, dilation = (_pair(pair, 1) for pair in (kernel, *map(call.integers, ("strides", "dilations"))))
    pads = call.integers("pads")
    (top, left), (bottom, right) = _pair(pads[: len(pads) // 2], 0), _pair(pads[len(pads) // 2 :], 0)
    if not all(1 <= number <= limits.MAX_WINDOW for number in (*sides, *stride, *dilation)):
        raise ShapeError(f"its kernel, strides and dilations must be from 1 to {limits.MAX_WINDOW}")
    if not all(0 <= pad <= limits.MAX_PADDING for pad in pads):
        raise ShapeError(f"its padding must be from 0 to {limits.MAX_PADDING}")
    window = ops.Window(sides, stride, dilation)
    match call.choice("auto_pad", *_AUTO_PADS):
        case "SAME_UPPER":
            return replace(window, rounding="same_upper")
        case "SAME_LOWER":
            return replace(window, rounding="same_lower")
        case "NOTSET":
            return replace(window, padding=ops.Padding(top, bottom, left, right))
    return window


def _conv_op(call: Call, kernels: Value) -> ops.Conv:
    groups, weights, bias = call.integer("group", 1), as_weights(call, kernels), call.optional(2)
    outputs, inputs, *kernel = kernels.shape
    if kernels.rank != call[0].rank or groups < 1 or outputs % groups or not 1 <= outputs <= limits.MAX_CHANNELS:
        raise ShapeError(f"weights of {show(kernels.shape)} in {groups} group(s) do not fit {show(call[0].shape)}")
    window = _window(call, tuple(kernel))
    weights = replace(weights.reshaped((outputs, inputs, *window.kernel)), levels=weights.levels)
    return ops.Conv(weights, as_weights(call, bias.reshape(outputs)) if bias else None, window, groups)


def convolution(call: Call) -> Value:
    conv = _conv_op(call, call[1])
    result = on_grids(call, call[0], lambda x: x.apply(replace(conv, window=with_explicit_padding(conv.window, x))))
    return replace(result, dtype=FLOAT)


def _transposed_convolution(call: Call) -> Value:
    groups, (inputs, outputs, *kernel) = call.integer("group", 1), call[1].shape
    by_group = call[1].reshape(groups, inputs // groups, outputs, -1).transpose(0, 2, 1, 3)
    conv = _conv_op(call, by_group.reshape(groups * outputs, inputs // groups, *kernel))
    window, extra, wanted = conv.window, _pair(call.integers("output_padding"), 0), call.integers("output_shape")
    if not all(0 <= pad <= limits.MAX_WINDOW for pad in extra):
        raise ShapeError(f"its output padding must be from 0 to {limits.MAX_WINDOW}")

    def expand(x: Tensor) -> Tensor:
        if not wanted and window.rounding == "floor":
            return Deconv(conv, extra).expand(x)
        size = _pair(wanted or (x.shape[1] * window.stride[0], x.shape[2] * window.stride[1]), 1)
        full = [(x.shape[1 + axis] - 1) * window.stride[axis] + window.extent[axis] for axis in (0, 1)]
        grown = max(extra[0], size[0] - full[0]), max(extra[1], size[1] - full[1])
        same = replace(window, rounding="same_upper" if window.rounding == "same_upper" else "same_lower")
        return Deconv(replace(conv, window=same), grown, size).expand(x)

    return on_grids(call, call[0], expand)


def _overhang(call: Call, window: ops.Window, x: Tensor) -> ops.Pair:
    """Returns how far rounding up takes the last window past the padding. One that starts in padding is left out."""
    overhang = [0, 0]
    for axis, side in enumerate(x.shape[1:] if call.integer("ceil_mode", 0) else ()):
        (before, after), extent = window.padding[2 * axis : 2 * axis + 2], window.extent[axis]
        extra = (extent - side - before - after) % window.stride[axis]
        overhang[axis] = extra if after + extra < extent else 0
    return overhang[0], overhang[1]


def _padded_further(window: ops.Window, extra: ops.Pair) -> ops.Window:
    top, bottom, left, right = window.padding
    return replace(window, padding=ops.Padding(top, bottom + extra[0], left, right + extra[1]))


def _pool_window(call: Call, x: Tensor) -> ops.Window:
    if max(call.integers("dilations"), default=1) > 1:
        raise UnsupportedError("with dilations")
    return with_explicit_padding(_window(call, call.integers("kernel_shape")), x)


def _max_pool(call: Call) -> Value:
    def pool(x: Tensor) -> Tensor:
        window = _pool_window(call, x)
        return x.apply(ops.MaxPool(_padded_further(window, _overhang(call, window, x))))

    return on_grids(call, call[0], pool)


def average_pool(call: Call) -> Value:
    kernel = call.integers("kernel_shape")
    if (
        kernel == call[0].shape[2:]
        and not any(call.integers("pads"))
        and call.choice("auto_pad", *_AUTO_PADS)[0] != "S"
    ):
        return global_average_pool(call)

    def pool(x: Tensor) -> Tensor:
        window = _pool_window(call, x)
        overhang, counts_padding = _overhang(call, window, x), bool(call.integer("count_include_pad", 0))
        if counts_padding and any(overhang):
            # The stated padding counts, but what rounding adds does not.
            x = x.apply(ops.Pad(((0, 0), window.padding[:2], window.padding[2:])))
            window, counts_padding = replace(window, padding=ops.Padding()), False
        return MeanPool(_padded_further(window, overhang), counts_padding).expand(x)

    return on_grids(call, call[0], pool)


def global_average_pool(call: Call) -> Value:
    return call[0].mean(range(2, call[0].rank))


def _local_response(call: Call) -> Value:
    if not 1 <= (size := call.integer("size")) <= limits.MAX_WINDOW or size % 2 == 0:
        raise UnsupportedError(f"with a size of {size}")
    layer = LocalResponse(True, size, call.real("alpha", 1e-4), call.real("beta", 0.75), call.real("bias", 1.0))
    return on_grids(call, call[0], layer.expand)


CONVERTERS: dict[str, Converter] = {
    "AveragePool": average_pool,
    "Conv": convolution,
    "ConvTranspose": _transposed_convolution,
    "GlobalAveragePool": global_average_pool,
    "GlobalMaxPool": lambda call: call[0].reduce("max", range(2, call[0].rank)),
    "LRN": _local_response,
    "MaxPool": _max_pool,
}
