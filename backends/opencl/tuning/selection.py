"""Chooses for each job the fastest variant that the device can run within the program's memory limit."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from sightd.backends.opencl.device import Device
from sightd.backends.opencl.footprint import Footprint, footprint_of
from sightd.backends.opencl.job import Job, Variant
from sightd.backends.opencl.launch import Launch
from sightd.backends.opencl.lowering import Plan, Step
from sightd.backends.opencl.tuning.estimates import bytes_of, estimated_seconds
from sightd.backends.opencl.tuning.variants import variants_for
from sightd.backends.opencl.windows import launches_for
from sightd.core import limits
from sightd.core.errors import BackendError, DeviceError
from sightd.graph.symbolic import show

MEGABYTE = 10**6
DEFAULT_MEGABYTES = 600

Timings = Mapping[Variant, float]
"""Each variant's seconds, or infinity for one that failed."""


@dataclass(frozen=True)
class Layer:
    step: Step
    variant: Variant | None
    launches: list[Launch]


@dataclass(frozen=True)
class KernelSelection:
    layers: list[Layer]
    footprint: Footprint


@dataclass(frozen=True)
class _Option:
    variant: Variant
    seconds: float
    bytes: int


def select(
    plan: Plan,
    device: Device,
    megabytes: int | None,
    timings_of: Callable[[Job], Timings],
    runs: Callable[[Launch], bool],
) -> KernelSelection:
    """With no limit given, it aims at a default amount of memory, but a model that needs more still runs."""
    options_of = {job: _options_by_size(job, device, timings_of(job), runs) for job in plan.jobs}
    chosen = {job: next(options) for job, options in options_of.items()}
    limit = min(megabytes * MEGABYTE if megabytes else math.inf, device.memory_bytes, limits.MAX_LIVE_BYTES)
    target = limit if megabytes else min(DEFAULT_MEGABYTES * MEGABYTE, device.memory_bytes // 4)

    smaller: dict[Job, _Option | None] = {}
    while True:
        selection = _selection(plan, chosen)
        footprint = selection.footprint
        if footprint.total_bytes <= target and footprint.largest_bytes <= device.max_buffer_bytes:
            return selection
        smaller |= {job: next(options, None) for job, options in options_of.items() if job not in smaller}
        prices = {
            job: (other.seconds - chosen[job].seconds) / (chosen[job].bytes - other.bytes)
            for job, other in smaller.items()
            if other
        }
        if not prices:
            _check_memory(footprint, device, limit, is_setting=limit == (megabytes or 0) * MEGABYTE)
            return selection
        cheapest = min(prices, key=prices.__getitem__)
        chosen[cheapest] = smaller.pop(cheapest) or chosen[cheapest]


def _options_by_size(job: Job, device: Device, timings: Timings, runs: Callable[[Launch], bool]) -> Iterator[_Option]:
    """Yields the fastest variant, and then each time the fastest of those that need less memory."""
    measured = sorted((seconds, variant) for variant, seconds in timings.items() if seconds < math.inf)
    default = [variant for variant in variants_for(job, device, default=True) if variant not in timings]
    min_size = math.inf
    for seconds, variant in (*measured, *((estimated_seconds(job, variant, device), variant) for variant in default)):
        if (size := sum(bytes_of(job, variant))) < min_size and all(map(runs, launches_for(job, variant))):
            min_size = size
            yield _Option(variant, seconds, size)
    if min_size == math.inf:
        layer = f"a layer of {show(job.output.shape[::-1])}"
        raise DeviceError(f"on {device.name}, no kernel for {layer} builds and gives the right result")


def _selection(plan: Plan, chosen: Mapping[Job, _Option]) -> KernelSelection:
    layers = [
        Layer(step, chosen[work].variant, launches_for(work, chosen[work].variant))
        if isinstance(work := step.work, Job)
        else Layer(step, None, [work])
        for step in plan.steps
    ]
    launches = [*plan.inputs.values(), *(launch for layer in layers for launch in layer.launches)]
    return KernelSelection(layers, footprint_of(launches, (plan.entry.buffer, plan.exit.buffer)))


def _check_memory(footprint: Footprint, device: Device, limit: float, *, is_setting: bool) -> None:
    needed = f"this model needs {math.ceil(footprint.total_bytes / MEGABYTE):,} MB on the GPU at the least"
    if footprint.total_bytes > limit and is_setting:
        raise BackendError(f"{needed}; raise gpu_memory, or use a smaller model or size", "gpu_memory")
    if footprint.total_bytes > limit:
        raise BackendError(
            f"{needed}, and the limit there is {limit // MEGABYTE:,}; use a smaller model or size", "size"
        )
    if footprint.largest_bytes > device.max_buffer_bytes:
        raise BackendError(
            f"this model needs a buffer of {footprint.largest_bytes:,} bytes, and {device.name} allows "
            f"{device.max_buffer_bytes:,}; use a smaller model or size",
            "size",
        )
