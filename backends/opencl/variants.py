"""The variants that can run a job, and a rough model of their time, which ranks them until they are measured."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sightd.backends.opencl.device import Device
from sightd.backends.opencl.job import Job, Product, Variant

_WIDEST_UNROLLED_WINDOW = 9
_FEWEST_WINOGRAD_CHANNELS = 16
_SPLITS = (1, 2, 4, 8, 16)
_FEWEST_SHARE_QUADS = 4


def _local(rows: int, quads: int, group_x: int, group_y: int, depth: int, slices: int = 1) -> Variant:
    return Variant("gemm_local", rows, quads, group_x, group_y, depth, slices)


# Until a layer is tuned it takes one of these few, so that a first start has few kernels to build.
USUAL_TILES = (
    _local(8, 2, 8, 16, 4),
    _local(4, 1, 16, 8, 4),
    _local(4, 1, 8, 8, 8, 4),
    _local(2, 1, 8, 8, 4),
    Variant("gemm", 4, 1, 16, 4, 4),
    Variant("direct", 4, 1, 16, 4),
    Variant("sliding", 2, 1, 16, 4),
    Variant("sliding", 1, 1, 16, 4),
)
OTHER_TILES = (
    _local(8, 2, 16, 16, 4),
    _local(8, 2, 16, 8, 4),
    _local(8, 2, 8, 8, 4),
    _local(8, 1, 16, 8, 4),
    _local(8, 1, 16, 16, 4),
    _local(8, 1, 16, 8, 8, 2),
    _local(8, 1, 8, 16, 4),
    _local(8, 2, 8, 4, 8, 4),
    _local(7, 2, 16, 8, 4),
    _local(7, 1, 16, 8, 4),
    _local(7, 1, 16, 8, 8, 2),
    _local(7, 2, 8, 8, 8, 2),
    _local(6, 1, 16, 8, 4),
    _local(6, 1, 16, 8, 8, 2),
    _local(6, 1, 8, 8, 8, 4),
    _local(6, 1, 8, 4, 16, 8),
    _local(6, 2, 8, 8, 8, 2),
    _local(11, 1, 16, 8, 4),
    _local(11, 2, 8, 8, 4),
    _local(11, 1, 8, 16, 4),
    _local(4, 1, 16, 16, 4),
    _local(4, 1, 16, 8, 8, 2),
    _local(4, 1, 8, 16, 4),
    _local(4, 1, 32, 4, 8),
    _local(4, 1, 16, 4, 8, 2),
    _local(4, 1, 8, 4, 16, 8),
    _local(8, 1, 16, 2, 8, 4),
    _local(4, 1, 8, 8, 2),
    *(Variant("gemm", rows, quads, 16, 4, 4) for rows, quads in ((1, 1), (2, 1), (8, 1), (2, 2), (4, 2), (8, 2))),
    *(Variant("direct", rows, quads, 16, 4) for rows, quads in ((2, 1), (8, 1), (2, 2), (4, 2))),
    Variant("sliding", 4, 1, 16, 4),
)
_GROUPS = ((4, 8), (4, 16), (8, 16), (16, 8), (32, 4), (16, 16), (64, 4))


def variants_for(job: Job, device: Device, *, usual: bool = False) -> list[Variant]:
    """The likely fastest first."""
    tiles = [it for it in (USUAL_TILES if usual else USUAL_TILES + OTHER_TILES) if _fits(it, job, device)]
    if usual and not device.has_fast_local:
        tiles = [it for it in tiles if it.kernel != "gemm_local"]
    found = [variant for tile in tiles for variant in _methods(tile, job, device)]
    return sorted(found, key=lambda it: estimated_seconds(job, it, device))


def neighbours_of(variant: Variant) -> Iterator[Variant]:
    """Those that differ in ways that the model does not see."""
    if variant.kernel != "gemm_local":
        yield from (variant._replace(group_x=x, group_y=y) for x, y in _GROUPS)
    if variant.winograd:
        yield from (variant._replace(lanes=lanes) for lanes in (1, 2, 4))


def _fits(tile: Variant, job: Job, device: Device) -> bool:
    window = job.op.window
    unrolls = window.kernel[1] <= _WIDEST_UNROLLED_WINDOW and window.stride[1] <= 2 and window.dilation[1] == 1
    if job.is_depthwise or tile.kernel == "sliding":
        return job.is_depthwise and tile.kernel == "sliding" and (unrolls or tile.rows == 1)
    if tile.kernel == "direct":
        return unrolls and job.groups == 1 and window.kernel[1] > 1
    return tile.kernel == "gemm" or (
        tile.group_items <= min(device.max_group, device.max_group_sides[0])
        and tile.local_bytes(job.value_bytes) <= device.local_bytes
    )


def _methods(tile: Variant, job: Job, device: Device) -> Iterator[Variant]:
    if tile.kernel in ("direct", "sliding"):
        yield tile
        return
    window, product = job.op.window, Product.of(job, 0)
    for splits in _SPLITS:
        shares_evenly = product.channel_quads % (splits * max(_FEWEST_SHARE_QUADS, tile.depth)) == 0
        if splits == 1 or shares_evenly:
            yield tile._replace(splits=splits)
    is_plain_3x3 = (window.kernel, window.stride, window.dilation, job.groups) == ((3, 3), (1, 1), (1, 1), 1)
    if is_plain_3x3 and min(product.channels, product.columns) >= _FEWEST_WINOGRAD_CHANNELS:
        for outputs in (2, 4):
            variant = tile._replace(winograd=outputs, lanes=4 // job.value_bytes)
            if max(bytes_of(job, variant)) <= device.max_buffer_bytes // 2:
                yield variant


def bytes_of(job: Job, variant: Variant) -> tuple[int, int]:
    """Of its weights, and of what lies between its launches."""
    it = Product.of(job, variant.winograd)
    weights = it.batches * it.taps * 4 * it.column_quads * (1 if job.is_depthwise else 4 * it.channel_quads)
    if variant.winograd:
        return weights * job.value_bytes, it.batches * it.rows * (it.channels + it.columns) * job.value_bytes
    shares = it.batches * it.rows * it.column_quads * variant.splits if variant.splits > 1 else 0
    return weights * job.value_bytes, 16 * shares


class _Unit(NamedTuple):
    """What one compute unit does in a second."""

    multiplications: float
    memory_bytes: float
    launch_seconds: float
    busy_items: int
    """With fewer work-items than this, it mostly waits."""


# An H100's, and a Mali-G610's by its data sheet.
_DISCRETE, _INTEGRATED = _Unit(220e9, 20e9, 3e-6, 256), _Unit(60e9, 6e9, 20e-6, 256)
_LOCAL_LOAD_COST, _GLOBAL_LOAD_COST, _STAGING_COST = 4, 12, 24


def estimated_seconds(job: Job, variant: Variant, device: Device) -> float:
    unit, product = _INTEGRATED if device.shares_memory else _DISCRETE, Product.of(job, variant.winograd)
    rows, quads, window = variant.rows, variant.quads, job.op.window

    # For one work-item and four input channels of one tap, in multiplications.
    reuse = (((rows - 1) * window.stride[1] + window.kernel[1]) / window.kernel[1]) / rows
    if variant.kernel == "sliding":
        work, steps = 4 * rows + _GLOBAL_LOAD_COST * (rows * reuse + 1), float(product.taps)
    else:
        steps = product.taps * variant.depth * math.ceil(product.channel_quads / variant.splits / variant.depth)
        steps /= variant.slices
        if variant.kernel == "gemm_local":
            staged = rows / variant.group_x + 4 * quads / variant.group_y
            load_cost = _LOCAL_LOAD_COST if device.has_fast_local else _GLOBAL_LOAD_COST
            work = 16 * rows * quads + load_cost * (rows + 4 * quads) + _STAGING_COST * staged
        else:
            loads = rows * (reuse if variant.kernel == "direct" else 1) + 4 * quads
            work = 16 * rows * quads + _GLOBAL_LOAD_COST * loads

    across, down = math.ceil(product.column_quads / quads), math.ceil(product.rows / rows)
    if variant.kernel == "gemm_local":
        groups = math.ceil(across / variant.group_x) * math.ceil(down / variant.group_y)
    else:
        groups = math.ceil(across * down / variant.group_items)
    items = math.ceil(groups * product.batches * variant.splits / device.compute_units) * variant.group_items
    computing = max(items, unit.busy_items) * steps * work / unit.multiplications

    weights, between = (it / (unit.memory_bytes * device.compute_units) for it in bytes_of(job, variant))
    launches = 3 if variant.winograd else 1 + (variant.splits > 1)
    return max(computing, weights) + 2 * between + launches * unit.launch_seconds
