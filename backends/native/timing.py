"""Times a program's layers, and compares them with the peak multiplication rate of the same threads."""

import functools
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from sightd.backends.native.library import Kernels
from sightd.backends.native.pool import Call, CallSequence, Pool
from sightd.backends.native.steps import KernelTable, Step
from sightd.backends.protocols import LayerTiming

_PEAK_RUNS = 40
_PEAK_SCRATCH_BYTES = 4096


def peak_rate(kernels: Kernels, table: KernelTable, threads: int) -> float:
    """Measures the peak rate, in multiplications per second."""
    step = Call(kernels.functions(table).peak, kernels.ffi.NULL, 4 * threads)
    pool = Pool(kernels, threads)
    calls = CallSequence([step], kernels, pool.memory(0, _PEAK_SCRATCH_BYTES)[1], _PEAK_SCRATCH_BYTES)
    multiplications = step.tiles * kernels.lib.PEAK_MULTIPLIES * table.lanes * (table.dot_channels or 1)
    return float(multiplications / min(pool.timed_run(calls)[0] for _ in range(_PEAK_RUNS)))


def time_layers(steps: Sequence[Step], pool: Pool, calls: CallSequence, runs: int) -> list[LayerTiming]:
    """Returns each layer's median time. A layer's steps, such as a transform and its product, count together."""
    kernels, threads = pool.kernels, pool.threads
    medians = np.median([pool.timed_run(calls) for _ in range(runs)], axis=0)
    peak = functools.cache(lambda table: peak_rate(kernels, table, threads))
    timings = []
    for (layer, kernel), group in groupby(zip(steps, medians, strict=True), lambda timed: _label(timed[0], kernels)):
        parts, seconds = zip(*group, strict=True)
        ideal_seconds = sum(part.work.multiplications / peak(part.table) for part in parts if part.work.multiplications)
        weight_bytes = sum(part.work.weight_bytes for part in parts)
        timings.append(
            LayerTiming(layer, kernel, parts[-1].work.shape, sum(seconds), ideal_seconds / sum(seconds), weight_bytes)
        )
    return timings


def _label(step: Step, kernels: Kernels) -> tuple[str, str]:
    values = "int8" if step.table.value_bytes == 1 else f"f{8 * step.table.value_bytes}"
    return step.layer, f"{step.work.method or step.kernel}_{values}_{kernels.name}"
