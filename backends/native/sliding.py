"""Steps for the kernels that slide a window over each channel: depthwise convolution and pooling."""

import math
from functools import partial

from sightd.backends.native.packing import filled
from sightd.backends.native.steps import (
    POINTER_BYTES,
    Fields,
    KernelTable,
    Step,
    Target,
    divide_up,
    round_up,
    tensor_fields,
    window_fields,
)
from sightd.backends.planning.views import TensorView
from sightd.graph import ops

_TABLE_BYTES = 16 << 10
# These kernels wait on loads, so a tap costs several of the matrix kernel's multiplications.
_COST_PER_TAP = 3


def table_bytes(window: ops.Window, width: int, rows: int, table: KernelTable) -> int:
    """Returns the size of the table of pointers to the inputs that `rows` rows of outputs read."""
    pitch = (round_up(width, table.depthwise_pixels) - 1) * window.stride[1] + window.extent[1]
    return ((rows - 1) * window.stride[0] + window.extent[0]) * pitch * POINTER_BYTES


def sliding_step(
    kernel: str, window: ops.Window, source: TensorView, output: TensorView, padding: float, target: Target
) -> Step:
    channels, (_, height, width), table = source.shape[0], output.shape, target.table
    band_rows = max(4, _TABLE_BYTES // (table_bytes(window, width, 2, table) - table_bytes(window, width, 1, table)))
    tiles = target.tiles_for(_COST_PER_TAP * channels * height * width * math.prod(window.kernel))
    bands = min(height, round_up(divide_up(height, band_rows), tiles))
    fields: Fields = {
        "input": tensor_fields(source),
        "output": tensor_fields(output),
        "window": window_fields(window),
        "padding": partial(filled, channels, padding, table),
        "bands": bands,
        "kept_rows": source.shape[1],
    }
    return Step(
        table, kernel, "sliding_args", fields, bands, table_bytes(window, width, divide_up(height, bands), table)
    )
