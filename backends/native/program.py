"""Gives a plan its memory and its threads, and runs it."""

import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sightd.backends.native.library import Kernels
from sightd.backends.native.packing import aligned_zeros
from sightd.backends.native.steps import FLOAT_BYTES, Fields, Plan, round_up
from sightd.backends.native.views import Buffer, Constant, View
from sightd.core import limits
from sightd.core.errors import BackendError
from sightd.core.records import Floats
from sightd.graph.memory import ALIGNMENT, Lifetime, plan_arena


class NativeProgram:
    def __init__(self, plan: Plan, kernels: Kernels, threads: int) -> None:
        self.backend = kernels.name
        self._ffi, self._lib = kernels.ffi, kernels.lib
        self._lock = threading.Lock()

        lifetimes = _lifetimes(plan)
        offsets, arena_bytes = plan_arena(list(lifetimes.values()))
        scratch_bytes = round_up(max((step.scratch_bytes for step in plan.steps), default=0), ALIGNMENT)
        constant_bytes = FLOAT_BYTES * sum(buffer.floats for buffer in set(_constant_buffers(plan)))
        if (needed := arena_bytes + constant_bytes + threads * scratch_bytes) > limits.MAX_LIVE_BYTES:
            raise BackendError(
                f"the tensors need {needed:,} bytes, over the limit of {limits.MAX_LIVE_BYTES:,}; use a smaller size"
            )
        self._offsets = dict(zip(lifetimes, offsets, strict=True))
        self._arena = aligned_zeros(arena_bytes // FLOAT_BYTES)
        self._scratch = aligned_zeros(threads * scratch_bytes // FLOAT_BYTES)

        # C holds bare pointers into all of these.
        self._constants: dict[Constant, Floats] = {}
        self._input = self._array(plan.input)
        self._outputs = {name: self._array(view) for name, view in plan.outputs.items()}
        self._arguments = [self._ffi.new(f"struct {step.struct} *", self._bind(step.fields)) for step in plan.steps]
        self._steps = self._ffi.new(
            "struct step[]",
            [
                (getattr(kernels.table, step.kernel), arguments, step.tiles)
                for step, arguments in zip(plan.steps, self._arguments, strict=True)
            ],
        )
        scratch = self._ffi.cast("char *", self._scratch.ctypes.data)
        self._pool = self._lib.sightd_pool_create(self._steps, len(plan.steps), threads, scratch, scratch_bytes)
        if not self._pool:
            raise BackendError(f"the system refused to start {threads} threads; ask for fewer")
        # Not at exit, when a daemon thread may still be inside run().
        weakref.finalize(self, self._lib.sightd_pool_destroy, self._pool).atexit = False

    def run(self, image: Floats) -> dict[str, Floats]:
        with self._lock:
            if image.strides == self._input.strides:
                self._input[...] = image
            else:
                # Plane by plane, or NumPy's inner loop would be only the three channels long.
                for plane, values in zip(self._input, image, strict=True):
                    plane[...] = values
            self._lib.sightd_pool_run(self._pool)
            return {name: array.copy() for name, array in self._outputs.items()}

    def _constant(self, make: Constant) -> Floats:
        if make not in self._constants:
            self._constants[make] = make()
        return self._constants[make]

    def _memory(self, view: View) -> Floats:
        if view.buffer.values:
            return self._constant(view.buffer.values)[view.offset :]
        return self._arena[self._offsets[view.buffer] // FLOAT_BYTES + view.offset :]

    def _array(self, view: View) -> Floats:
        strides = [stride * FLOAT_BYTES for stride in view.strides]
        return np.ndarray(view.shape, np.float32, self._memory(view).data, 0, strides)

    def _bind(self, fields: Fields) -> dict[str, Any]:
        bound: dict[str, Any] = {}
        for name, value in fields.items():
            if isinstance(value, Mapping):
                bound[name] = self._bind(value)
            elif isinstance(value, View):
                bound[name] = self._ffi.cast("void *", self._memory(value).ctypes.data)
            elif callable(value):
                bound[name] = self._ffi.cast("void *", self._constant(value).ctypes.data)
            else:
                bound[name] = getattr(self._lib, value) if isinstance(value, str) else value
        return bound


def _buffers(fields: Fields) -> Iterator[Buffer]:
    for value in fields.values():
        if isinstance(value, View):
            yield value.buffer
        elif isinstance(value, Mapping):
            yield from _buffers(value)


def _moments(plan: Plan) -> list[list[Buffer]]:
    return [
        [plan.input.buffer],
        *(list(_buffers(step.fields)) for step in plan.steps),
        [view.buffer for view in plan.outputs.values()],
    ]


def _constant_buffers(plan: Plan) -> Iterator[Buffer]:
    return (buffer for buffers in _moments(plan) for buffer in buffers if buffer.values)


def _lifetimes(plan: Plan) -> dict[Buffer, Lifetime]:
    lifetimes: dict[Buffer, Lifetime] = {}
    for moment, buffers in enumerate(_moments(plan)):
        for buffer in (it for it in buffers if not it.values):
            first = lifetimes[buffer].first if buffer in lifetimes else moment
            lifetimes[buffer] = Lifetime(buffer.floats * FLOAT_BYTES, first, moment)
    return lifetimes
