"""Gives a plan its memory and its threads, and runs it."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.backends.native.library import Kernels
from sightd.backends.native.packing import aligned_bytes
from sightd.backends.native.pool import Call, Pool
from sightd.backends.native.steps import Fields, Plan, Step, round_up
from sightd.backends.native.timing import time_layers
from sightd.backends.planning.views import Buffer, Constant, TensorView
from sightd.backends.protocols import LayerTiming
from sightd.core import limits
from sightd.core.errors import BackendError
from sightd.core.records import Floats
from sightd.graph.memory import ALIGNMENT, Lifetime, plan_arena


class NativeProgram:
    def __init__(self, plan: Plan, kernels: Kernels, threads: int) -> None:
        self.backend = kernels.name
        self.precision = "fp16" if any(step.table.is_fp16 for step in plan.steps) else "fp32"
        self._kernels, self._threads = kernels, threads
        self._steps = next(iter(plan.inputs.values())), *plan.steps, *(step for _, step in plan.outputs.values())
        self._input_shape = plan.input_shape
        self._lock = threading.Lock()

        lifetimes = _lifetimes(self._steps)
        offsets, arena_bytes = plan_arena(list(lifetimes.values()))
        scratch_bytes = round_up(max((step.scratch_bytes for step in plan.steps), default=0), ALIGNMENT)
        constant_bytes = sum(
            buffer.bytes
            for buffer in {buffer for step in self._steps for buffer in _buffers(step.fields)}
            if buffer.values
        )
        if (needed := arena_bytes + constant_bytes + threads * scratch_bytes) > limits.MAX_LIVE_BYTES:
            raise BackendError(
                f"the tensors need {needed:,} bytes, over the limit of {limits.MAX_LIVE_BYTES:,}; use a smaller size"
            )
        self._offsets = dict(zip(lifetimes, offsets, strict=True))
        self._arena = aligned_bytes(arena_bytes)
        # C holds bare pointers into these.
        self._constants: dict[Constant, NDArray[Any]] = {}
        # A bias or a transformed weight that overflows fp16 becomes infinite, which the first frame reveals.
        with np.errstate(over="ignore"):
            calls = [self._call(step) for step in self._steps]
        self._inputs = {order: self._call(step) for order, step in plan.inputs.items()}
        transfers = calls[len(calls) - len(plan.outputs) :]
        self._outputs = {
            name: (shape, transfer)
            for (name, (shape, _)), transfer in zip(plan.outputs.items(), transfers, strict=True)
        }
        self._pool = Pool(calls, kernels, threads, scratch_bytes)

    def run(self, image: Floats) -> dict[str, Floats]:
        with self._lock:
            _, outputs = self._attach(image)
            self._pool.run()
            return outputs

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]:
        with self._lock:
            _attached = self._attach(image)
            return time_layers(self._steps, self._pool, self._kernels, self._threads, runs)

    def _attach(self, image: Floats) -> tuple[Floats, dict[str, Floats]]:
        """Points the transfers at an input and at new outputs, which the caller must hold while the steps run."""
        if image.shape != self._input_shape:
            raise ValueError(f"the input has the shape {image.shape}, not {self._input_shape}")
        image = np.require(image, np.float32, "A")
        order = next((order for order in self._inputs if image.transpose(order).flags.c_contiguous), None)
        if order is None:
            return self._attach(np.ascontiguousarray(image))
        ffi, call = self._kernels.ffi, self._inputs[order]
        call.arguments.first.data = ffi.from_buffer(image.transpose(order))
        self._pool.set_first_step(call)
        outputs = {name: np.empty(shape, np.float32) for name, (shape, _) in self._outputs.items()}
        for array, (_, transfer) in zip(outputs.values(), self._outputs.values(), strict=True):
            transfer.arguments.output.data = ffi.from_buffer(array)
        return image, outputs

    def _call(self, step: Step) -> Call:
        arguments = self._kernels.ffi.new(f"struct {step.struct} *", self._bind(step.fields))
        return Call(getattr(self._kernels.functions(step.table), step.kernel), arguments, step.tiles)

    def _constant(self, make: Constant) -> NDArray[Any]:
        if make not in self._constants:
            self._constants[make] = make()
        return self._constants[make]

    def _memory(self, view: TensorView) -> NDArray[np.uint8]:
        offset = view.offset * view.buffer.value_bytes
        if view.buffer.values:
            return self._constant(view.buffer.values).reshape(-1).view(np.uint8)[offset:]
        return self._arena[self._offsets[view.buffer] + offset :]

    def _bind(self, fields: Fields) -> dict[str, Any]:
        ffi, bound = self._kernels.ffi, dict[str, Any]()
        for name, value in fields.items():
            if isinstance(value, Mapping):
                bound[name] = self._bind(value)
            elif isinstance(value, TensorView):
                bound[name] = ffi.cast("void *", self._memory(value).ctypes.data if value.buffer.length else 0)
            elif callable(value):
                bound[name] = ffi.cast("void *", self._constant(value).ctypes.data)
            else:
                bound[name] = getattr(self._kernels.lib, value) if isinstance(value, str) else value
        return bound


def _buffers(fields: Fields) -> Iterator[Buffer]:
    for value in fields.values():
        if isinstance(value, TensorView):
            yield value.buffer
        elif isinstance(value, Mapping):
            yield from _buffers(value)


def _lifetimes(steps: Sequence[Step]) -> dict[Buffer, Lifetime]:
    lifetimes: dict[Buffer, Lifetime] = {}
    for position, step in enumerate(steps):
        for buffer in (buffer for buffer in _buffers(step.fields) if buffer.length and not buffer.values):
            first = lifetimes[buffer].first if buffer in lifetimes else position
            lifetimes[buffer] = Lifetime(buffer.bytes, first, position)
    return lifetimes
