"""Validates the settings that a graph is compiled with."""

from typing import get_args

import numpy as np

from sightd.backends.native.topology import default_threads
from sightd.backends.opencl.discovery import NO_GPU
from sightd.backends.protocols import CompileOptions, Precision
from sightd.core import limits
from sightd.core.errors import BackendError, excerpt


def compile_options(
    threads: int | None = None,
    precision: Precision = "auto",
    *,
    gpu: str | int | None = None,
    gpu_memory: int | None = None,
    gpu_tuning: float = 0,
) -> CompileOptions:
    if threads is None:
        threads = min(default_threads(), limits.MAX_THREADS)
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= limits.MAX_THREADS:
        raise BackendError(f"threads must be a whole number from 1 to {limits.MAX_THREADS}, not {threads!r}")
    if precision not in get_args(Precision):
        raise BackendError(f"unknown precision {precision!r}; choose from {', '.join(get_args(Precision))}")
    if gpu_memory is not None and not (_is_whole(gpu_memory) and 1 <= gpu_memory <= limits.MAX_GPU_MEGABYTES):
        wanted = f"a whole number of megabytes from 1 to {limits.MAX_GPU_MEGABYTES:,}"
        raise BackendError(f"gpu_memory must be {wanted}, not {gpu_memory!r}", "gpu_memory")
    is_number = _is_whole(gpu_tuning) or isinstance(gpu_tuning, float | np.floating)
    if not is_number or not 0 <= gpu_tuning <= limits.MAX_TUNING_SECONDS:
        wanted = f"a number of seconds from 0 to {limits.MAX_TUNING_SECONDS}"
        raise BackendError(f"gpu_tuning must be {wanted}, not {gpu_tuning!r}", "gpu_tuning")
    return CompileOptions(int(threads), precision, gpu_name(gpu), gpu_memory and int(gpu_memory), float(gpu_tuning))


def gpu_name(gpu: str | int | None) -> str | None:
    """Validates the `gpu` setting, and returns it as `CompileOptions` holds it."""
    if gpu is None:
        return None
    name = str(gpu).strip()
    if not (isinstance(gpu, str) or _is_whole(gpu)) or not 1 <= len(name) <= limits.MAX_GPU_NAME:
        wanted = f'a device\'s number, up to {limits.MAX_GPU_NAME} characters of its name, "auto" or "{NO_GPU}"'
        raise BackendError(f"gpu must be {wanted}, not {excerpt(name)}", "gpu")
    return {"auto": None, NO_GPU: NO_GPU}.get(name.lower(), name)


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
