"""Gives a plan its memory and its threads, and runs it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.backends.native.packing import without_copies
from sightd.backends.native.pool import Call, CallSequence, Pool
from sightd.backends.native.steps import Fields, Plan, Step, round_up
from sightd.backends.native.timing import time_layers
from sightd.backends.planning.views import Buffer, Constant, TensorView
from sightd.backends.protocols import LayerTiming, Program
from sightd.core import limits
from sightd.core.errors import BackendError
from sightd.core.records import Floats
from sightd.graph.memory import ALIGNMENT, Lifetime, plan_arena
from sightd.graph.model import SizedGraph

_NO_FIELDS: Fields = {}


class NativeProgram:
    def __init__(self, plan: Plan, pool: Pool, resized: Callable[[SizedGraph], Program]) -> None:
        self._pool, self._kernels, threads = pool, pool.kernels, pool.threads
        self.backend, self.resized = pool.kernels.name, resized
        self.precision = "fp16" if any(step.table.is_fp16 for step in plan.steps) else "fp32"
        steps = next(iter(plan.inputs.values())), *plan.steps, *(step for _, step in plan.outputs.values())
        self._input_shape = plan.input_shape

        lifetimes, constant_bytes = _lifetimes(steps)
        offsets, arena_bytes = plan_arena(list(lifetimes.values()))
        scratch_bytes = round_up(max((step.scratch_bytes for step in plan.steps), default=0), ALIGNMENT)
        if (needed := arena_bytes + constant_bytes + threads * scratch_bytes) > limits.MAX_LIVE_BYTES:
            raise BackendError(
                f"the tensors need {needed:,} bytes, over the limit of {limits.MAX_LIVE_BYTES:,}; use a smaller size"
            )
        self._arena, scratch = pool.memory(arena_bytes, scratch_bytes)
        start = self._arena.ctypes.data
        binder = _Binder(pool, {buffer: start + offset for buffer, offset in zip(lifetimes, offsets, strict=True)})
        # A bias or a transformed weight that overflows fp16 becomes infinite, which the first frame reveals.
        with np.errstate(over="ignore"):
            calls = [binder.call(step) for step in steps]
        self._inputs = {order: binder.call(step) for order, step in plan.inputs.items()}
        # C holds bare pointers into these.
        self._constants = binder.arrays
        transfers = calls[len(calls) - len(plan.outputs) :]
        self._outputs = {
            name: (shape, transfer)
            for (name, (shape, _)), transfer in zip(plan.outputs.items(), transfers, strict=True)
        }
        self._calls = CallSequence(calls, pool.kernels, scratch, scratch_bytes)
        # A model may be kept at dozens of sizes, and the fields would be most of what each takes.
        self._steps = [replace(step, fields=_NO_FIELDS) for step in steps]

    def run(self, image: Floats) -> dict[str, Floats]:
        with self._pool.lock:
            _, outputs = self._attach(image)
            self._pool.run(self._calls)
            return outputs

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]:
        with self._pool.lock:
            _attached = self._attach(image)
            return time_layers(self._steps, self._pool, self._calls, runs)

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
        self._calls.steps[0] = call
        outputs = {name: np.empty(shape, np.float32) for name, (shape, _) in self._outputs.items()}
        for array, (_, transfer) in zip(outputs.values(), self._outputs.values(), strict=True):
            transfer.arguments.output.data = ffi.from_buffer(array)
        return image, outputs


class _Binder:
    """Turns steps into calls, whose arguments hold addresses."""

    def __init__(self, pool: Pool, addresses: dict[Buffer, int]) -> None:
        self._kernels, self._buffers = pool.kernels, addresses
        self._pointer = pool.kernels.ffi.typeof("void *")
        self._constants: dict[Constant, int] = {}
        self.arrays: dict[int, NDArray[Any]] = {}

    def call(self, step: Step) -> Call:
        arguments = self._kernels.ffi.new(f"struct {step.struct} *", self._bind(step.fields))
        return Call(getattr(self._kernels.functions(step.table), step.kernel), arguments, step.tiles)

    def _constant(self, make: Constant) -> int:
        if make not in self._constants:
            array = without_copies(make())
            self._constants[make] = address = array.ctypes.data
            self.arrays[address] = array
        return self._constants[make]

    def _address(self, view: TensorView) -> int:
        if not (buffer := view.buffer).length:
            return 0
        start = self._constant(buffer.values) if buffer.values else self._buffers[buffer]
        return start + view.offset * buffer.value_bytes

    def _bind(self, fields: Fields) -> dict[str, Any]:
        cast, bound = self._kernels.ffi.cast, dict[str, Any](fields)
        for name, value in fields.items():
            if type(value) is int:
                continue
            if isinstance(value, dict):
                bound[name] = self._bind(value)
            elif isinstance(value, TensorView):
                bound[name] = cast(self._pointer, self._address(value))
            elif callable(value):
                bound[name] = cast(self._pointer, self._constant(value))
            elif isinstance(value, str):
                bound[name] = getattr(self._kernels.lib, value)
        return bound


def _buffers(fields: Fields, found: list[Buffer]) -> list[Buffer]:
    for value in fields.values():
        if type(value) is TensorView:
            found.append(value.buffer)
        elif type(value) is dict:
            _buffers(value, found)
    return found


def _lifetimes(steps: Sequence[Step]) -> tuple[dict[Buffer, Lifetime], int]:
    """Returns those of the buffers in the arena, and the bytes of the constant ones."""
    firsts, lasts = dict[Buffer, int](), dict[Buffer, int]()
    for position, step in enumerate(steps):
        for buffer in _buffers(step.fields, []):
            firsts.setdefault(buffer, position)
            lasts[buffer] = position
    computed = (buffer for buffer in firsts if buffer.length and not buffer.values)
    lifetimes = {buffer: Lifetime(buffer.bytes, firsts[buffer], lasts[buffer]) for buffer in computed}
    return lifetimes, sum(buffer.bytes for buffer in firsts if buffer.values)
