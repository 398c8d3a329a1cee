"""The threads that run an array of steps, with their scratch memory."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sightd.backends.native.library import Kernels
from sightd.backends.native.packing import aligned_bytes
from sightd.backends.native.topology import preferred_cpus
from sightd.core.errors import BackendError


class Call(NamedTuple):
    """The fields of a C `struct step`."""

    kernel: Any
    arguments: Any
    tiles: int


class Pool:
    """Runs the steps on its threads. Only one caller may use it at a time."""

    def __init__(self, steps: Sequence[Call], kernels: Kernels, threads: int, scratch_bytes: int) -> None:
        self._ffi, self._lib = ffi, lib = kernels.ffi, kernels.lib
        # C holds bare pointers into all of these.
        self._arguments = [arguments for _, arguments, _ in steps]
        self._steps = ffi.new("struct step[]", list(steps))
        self._scratch = aligned_bytes(threads * scratch_bytes)
        scratch = ffi.cast("char *", self._scratch.ctypes.data)
        self._pool = lib.sightd_pool_create(self._steps, len(steps), threads, scratch, scratch_bytes)
        if not self._pool:
            raise BackendError(f"the system refused to start {threads} threads; ask for fewer")
        # The pool is not destroyed at exit, when a daemon thread may still be inside run().
        weakref.finalize(self, lib.sightd_pool_destroy, self._pool).atexit = False
        if cpus := preferred_cpus(threads):
            lib.sightd_pool_confine(self._pool, cpus, len(cpus))

    def set_first_step(self, step: Call) -> None:
        """Replaces the first step."""
        self._steps[0] = step

    def run(self) -> None:
        self._lib.sightd_pool_run(self._pool)

    def timed_run(self) -> NDArray[np.float64]:
        """Runs the steps, and returns the seconds that each took."""
        timestamps = np.zeros(len(self._steps) + 1, np.int64)
        self._lib.sightd_pool_time(self._pool, self._ffi.from_buffer("int64_t[]", timestamps))
        return np.diff(timestamps) / 1e9
