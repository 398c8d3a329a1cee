"""The threads that run arrays of steps, and the working memory of the programs that take turns on them."""

import threading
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
    """A caller holds `lock` while it uses the threads or the memory."""

    def __init__(self, kernels: Kernels, threads: int) -> None:
        self.kernels, self.threads, self.lock = kernels, threads, threading.Lock()
        self._arena: NDArray[np.uint8] | None = None
        self._scratch: NDArray[np.uint8] | None = None
        lib = kernels.lib
        self._pool = lib.sightd_pool_create(threads)
        if not self._pool:
            raise BackendError(f"the system refused to start {threads} threads; ask for fewer")
        # The pool is not destroyed at exit, when a daemon thread may still be inside run().
        weakref.finalize(self, lib.sightd_pool_destroy, self._pool).atexit = False
        if cpus := preferred_cpus(threads):
            lib.sightd_pool_confine(self._pool, cpus, len(cpus))

    def memory(self, arena_bytes: int, scratch_bytes: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Returns an arena, and scratch for all threads. Each is the last one, if that is large enough."""
        if self._arena is None or len(self._arena) < arena_bytes:
            self._arena = aligned_bytes(arena_bytes)
        if self._scratch is None or len(self._scratch) < self.threads * scratch_bytes:
            self._scratch = aligned_bytes(self.threads * scratch_bytes)
        return self._arena, self._scratch

    def run(self, sequence: "CallSequence") -> None:
        self.kernels.lib.sightd_pool_run(self._pool, sequence.struct)

    def timed_run(self, sequence: "CallSequence") -> NDArray[np.float64]:
        """Runs the steps, and returns the seconds that each took."""
        timestamps = np.zeros(sequence.struct.step_count + 1, np.int64)
        moments = self.kernels.ffi.from_buffer("int64_t[]", timestamps)
        self.kernels.lib.sightd_pool_time(self._pool, sequence.struct, moments)
        return np.diff(timestamps) / 1e9


class CallSequence:
    """A C `struct program`, and all that it points into."""

    def __init__(self, calls: Sequence[Call], kernels: Kernels, scratch: NDArray[np.uint8], scratch_bytes: int) -> None:
        ffi = kernels.ffi
        self._arguments, self._scratch = [call.arguments for call in calls], scratch
        self.steps = ffi.new("struct step[]", list(calls))
        fields = self.steps, len(calls), ffi.cast("char *", scratch.ctypes.data), scratch_bytes
        self.struct = ffi.new("struct program *", fields)


_shared_pools: weakref.WeakValueDictionary[tuple[str, int], Pool] = weakref.WeakValueDictionary()


def shared_pool(kernels: Kernels, threads: int) -> Pool:
    return _shared_pools.get(key := (kernels.name, threads)) or _shared_pools.setdefault(key, Pool(kernels, threads))
