"""Steps for the kernels that slide a window over each channel: depthwise convolution and pooling."""

import math
from functools import partial

from sightd.backends.native.packing import filled
from sightd.backends.native.steps import (
    POINTER_BYTES,
    Fields,
    Step,
    Target,
    divide_up,
    round_up,
    tensor_fields,
    window_fields,
)
from sightd.backends.native.views import View
from sightd.graph import ops

_TABLE_BYTES = 16 << 10
# These kernels wait on loads, so a tap costs several of the matrix kernel's multiplications.
_COST_PER_TAP = 3


def sliding_step(
    kernel: str, window: ops.Window, source: View, output: View, padding: float, target: Target, more: Fields
) -> Step:
    channels, (_, height, width) = source.shape[0], output.shape
    pitch = (round_up(width, target.depthwise_pixels) - 1) * window.stride[1] + window.extent[1]
    band_rows = max(4, _TABLE_BYTES // (POINTER_BYTES * pitch * window.stride[0]))
    tiles = target.tiles_for(_COST_PER_TAP * channels * height * width * math.prod(window.kernel))
    bands = min(height, round_up(divide_up(height, band_rows), tiles))
    table_rows = (divide_up(height, bands) - 1) * window.stride[0] + window.extent[0]
    fields: Fields = {
        "input": tensor_fields(source),
        "output": {**tensor_fields(output), "channels": channels},
        "window": window_fields(window),
        "padding": partial(filled, channels, padding),
        "bands": bands,
        **more,
    }
    return Step(kernel, "sliding_args", fields, bands, table_rows * pitch * POINTER_BYTES)
