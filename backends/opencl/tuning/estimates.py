"""A rough model of a variant's time and memory, which ranks variants until they are measured."""

import math
from typing import NamedTuple

from sightd.backends.opencl.device import Device
from sightd.backends.opencl.job import Job, Product, Variant


class Unit(NamedTuple):
    """The model of one compute unit. Rates are per second, and costs are in multiplications."""

    multiplications: float
    weight_bytes: float
    cached_bytes: float
    launch_seconds: float
    waiting_items: float
    """Memory latency costs as much time as this many more work-items would."""
    global_load_cost: float
    local_load_cost: float
    staging_cost: float
    step_cost: float
    sum_cost: float


# These are fitted to YOLOv3's layers on an H100.
DISCRETE = Unit(190e9, 15e9, 30e9, 6e-6, 130, 13, 2, 37, 19, 50)
# These are estimated from a Mali-G610's rates, and not measured.
INTEGRATED = Unit(60e9, 6e9, 3e9, 20e-6, 130, 8, 8, 37, 19, 50)


def bytes_of(job: Job, variant: Variant) -> tuple[int, int]:
    """Returns the bytes of a variant's weights, and of the buffers between its launches."""
    product = Product.of(job, variant.winograd)
    weights = (
        product.batches
        * product.taps
        * 4
        * product.column_quads
        * (1 if job.is_depthwise else 4 * product.channel_quads)
    )
    if variant.winograd:
        return weights * job.value_bytes, product.batches * product.rows * (
            product.channels + product.columns
        ) * job.value_bytes
    shares = product.batches * product.rows * product.column_quads * variant.splits if variant.splits > 1 else 0
    return weights * job.value_bytes, 16 * shares


def estimated_seconds(job: Job, variant: Variant, device: Device) -> float:
    unit, product = INTEGRATED if device.shares_memory else DISCRETE, Product.of(job, variant.winograd)
    across, down = math.ceil(product.column_quads / variant.quads), math.ceil(product.rows / variant.rows)
    if variant.kernel == "gemm_local":
        groups = math.ceil(across / variant.group_x) * math.ceil(down / variant.group_y)
    else:
        groups = math.ceil(across * down / variant.group_items)
    items = math.ceil(groups * product.batches * variant.splits / device.compute_units) * variant.group_items
    computing = math.hypot(items, unit.waiting_items) * _item_cost(job, variant, product, unit) / unit.multiplications

    weights, between = (size / device.compute_units for size in bytes_of(job, variant))
    launches = 3 if variant.winograd else 1 + (variant.splits > 1)
    return (
        math.hypot(computing, weights / unit.weight_bytes)
        + between / unit.cached_bytes
        + launches * unit.launch_seconds
    )


def _item_cost(job: Job, variant: Variant, product: Product, unit: Unit) -> float:
    rows, quads, window = variant.rows, variant.quads, job.op.window
    pixel_loads = 1 + (rows - 1) * (
        window.stride[1] / window.kernel[1] if variant.kernel in ("direct", "sliding") else 1
    )
    if variant.kernel == "sliding":
        return product.taps * (4 * rows + unit.global_load_cost * (pixel_loads + 1))
    if variant.kernel == "gemm_local":
        staged = rows / variant.group_x + 4 * quads / variant.group_y
        loading = unit.local_load_cost * (rows + 4 * quads) + unit.staging_cost * staged
    else:
        loading = unit.global_load_cost * (pixel_loads + 4 * quads)
    steps = product.taps * math.ceil(product.channel_quads / variant.splits / variant.depth)
    step = variant.depth / variant.slices * (16 * rows * quads + loading) + unit.step_cost
    return steps * step + unit.sum_cost * rows * quads
