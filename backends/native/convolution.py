"""Picks the kernel for each convolution, from a model of its arithmetic and its memory traffic.

The unit of cost is the time of one vector multiplication per lane. Costs never depend on the number of threads, since
the choice decides how a result is rounded.
"""

import math
from collections.abc import Iterator
from typing import get_args

from sightd.backends.native.conv_job import ConvJob
from sightd.backends.native.direct import depthwise_step, gemm_step
from sightd.backends.native.steps import Step, divide_up, round_up
from sightd.backends.native.winograd import Schedule, Winograd, forms_for

# On a Pi 4 or 5, all cores together do about 24 multiplications while a value comes from memory.
# Prefetching hides about half of that.
FROM_MEMORY = 12.0
_FROM_SHARED_CACHE = 3.0
_MAX_TRANSFORMED_BYTES = 128 << 20
_PRIVATE_CACHE_BYTES = 256 << 10
_SHARED_CACHE_BYTES = 1536 << 10
# The cost of the sums, loads and stores for each value that a transform reads or writes.
_INPUT_TRANSFORM = 11.0
_OUTPUT_TRANSFORM = 9.0
_WEIGHT_TRANSFORM = 4.5
# The cost of starting and storing a register tile, for each of its sums.
_TILE = 4.0


def _reread_cost(values: int, times: int, value_bytes: int) -> float:
    size = values * value_bytes
    each = 0 if size <= _PRIVATE_CACHE_BYTES else _FROM_SHARED_CACHE if size <= _SHARED_CACHE_BYTES else FROM_MEMORY / 2
    return values * (times - 1) * each


def direct_cost(job: ConvJob) -> float:
    op, columns = job.op, round_up(job.op.out_channels, job.target.table.lanes)
    return job.pixels * columns * (math.prod(op.weights.shape[1:]) + _TILE) + op.weights.size * FROM_MEMORY


def winograd_cost(plan: Winograd) -> float:
    table, form, inputs = plan.job.target.table, plan.form, plan.job.op.in_channels
    transformed = plan.patches * form.span**2 * round_up(inputs, table.lanes)
    products = plan.patches * form.span**2 * plan.computed_columns
    rows = divide_up(plan.patches, plan.patch_blocks)
    # A tile with few rows uses each weight that it loads for too few multiplications.
    cost = (
        plan.multiplications * max(1, 4 / rows)
        + transformed * _INPUT_TRANSFORM
        + products * (_OUTPUT_TRANSFORM + _TILE)
    )
    cost += plan.stored_weights * FROM_MEMORY + _reread_cost(plan.stored_weights, plan.patch_blocks, table.value_bytes)
    if plan.schedule != "local":
        cost += transformed * FROM_MEMORY * min(1, transformed * table.value_bytes / _SHARED_CACHE_BYTES)
    block = transformed // plan.patch_blocks
    cost += plan.patch_blocks * _reread_cost(block, plan.columns // table.tile_columns, table.value_bytes) / 4
    if plan.schedule == "live":
        cost += plan.patch_blocks * form.weight_span**2 * inputs * plan.columns * _WEIGHT_TRANSFORM
        cost += plan.multiplications * 0.05
    return cost


def _fits_memory(plan: Winograd) -> bool:
    transformed = plan.patches * plan.form.span**2 * plan.job.op.in_channels * plan.job.target.table.value_bytes
    return plan.schedule == "local" or transformed <= _MAX_TRANSFORMED_BYTES


def best_winograd(job: ConvJob, packing: str | None = None) -> Winograd | None:
    """Returns the cheapest Winograd plan, or None for direct convolution. Weights that have a `packing` keep it."""
    plans = (Winograd(job, form, schedule) for form in forms_for(job) for schedule in get_args(Schedule))
    possible = (plan for plan in plans if packing in (None, plan.packing) and _fits_memory(plan))
    best = min(possible, key=winograd_cost, default=None)
    return best if best and (packing or winograd_cost(best) < direct_cost(job)) else None


def convolution_steps(job: ConvJob, name: str, packings: dict[str, str]) -> Iterator[Step]:
    """`packings` notes how each layer's weights are packed, so that a model's other sizes need no second copy."""
    if job.op.is_depthwise:
        yield depthwise_step(job)
        return
    plan = best_winograd(job, packings.get(name))
    packings.setdefault(name, plan.packing if plan else "dense")
    yield from plan.steps() if plan else [gemm_step(job)]
