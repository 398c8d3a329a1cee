"""Runs a plan: one upload, every launch with no wait between them, and one download."""

import functools
import math
import struct
import threading
from collections.abc import Callable, Sequence

import numpy as np

from sightd.backends.opencl.binding import Binder, Place
from sightd.backends.opencl.context import Context
from sightd.backends.opencl.driver import cl, driver_errors
from sightd.backends.opencl.footprint import Footprint
from sightd.backends.opencl.job import Job, Product
from sightd.backends.opencl.launch import Launch, types_of
from sightd.backends.opencl.lowering import Plan
from sightd.backends.opencl.timing import Stopwatch
from sightd.backends.opencl.tuning.estimates import bytes_of
from sightd.backends.opencl.tuning.selection import KernelSelection, Layer
from sightd.backends.planning.views import Buffer
from sightd.backends.protocols import LayerTiming
from sightd.core.errors import DeviceError
from sightd.core.records import Floats

# Mali and Mesa start nothing until a flush, and would idle while Python fills the queue.
_CALLS_PER_FLUSH = 24


class OpenclProgram:
    backend = "opencl"

    def __init__(self, context: Context, plan: Plan, selection: KernelSelection) -> None:
        self.precision = "fp16" if plan.has_fp16 else "fp32"
        self.device_name, self.device_bytes = context.device.name, selection.footprint.total_bytes
        self._context, self._plan, self._layers = context, plan, selection.layers
        self._queue, self._lock, self._frame = cl.CommandQueue(context.handle), threading.Lock(), 0

        last = plan.exit.sliced(0, plan.exit.shape[0] - 1, 1)
        stamp = Launch("stamp", types_of(last), {"frame": 0}, (last,), (1, 1, 1), (1, 1, 1))
        self._binder = Binder(context, allocate(context, selection.footprint))
        self._inputs = {order: self._binder.bind([launch]) for order, launch in plan.inputs.items()}
        self._input_calls = next(iter(self._inputs.values()))
        self._layer_calls = [self._binder.bind(layer.launches) for layer in self._layers]
        (self._stamp,) = self._binder.bind([stamp])
        self._calls = [*(call for calls in self._layer_calls for call in calls), self._stamp]
        # Reset the stamp, since new memory may hold that of an earlier program.
        cl.enqueue_nd_range_kernel(self._queue, *self._stamp).wait()

    def run(self, image: Floats) -> dict[str, Floats]:
        with self._lock, driver_errors("running a frame"):
            try:
                upload = self._upload(image)
                return self._download([upload, *self._launch()])
            except cl.Error:
                # Queued commands may still read the caller's array.
                self._queue.finish()
                raise

    def upload(self, image: Floats) -> None:
        with self._lock, driver_errors("uploading a frame"):
            self._upload(image).wait()

    def run_on_device(self) -> None:
        """Runs the last uploaded frame with no download, so that benchmarks can time the device alone."""
        with self._lock, driver_errors("running a frame"):
            events = self._launch()
            self._queue.finish()
            _check(events)

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]:
        self.run(image)
        with self._lock, driver_errors("timing the layers"):
            stopwatch = Stopwatch(self._context)
            medians = np.median([stopwatch.seconds([self._input_calls, *self._layer_calls]) for _ in range(runs)], 0)
            peak = functools.cache(stopwatch.peak_rate)
            return [
                _timing(layer, float(median), peak) for layer, median in zip(self._layers, medians[1:], strict=True)
            ]

    def _upload(self, image: Floats) -> cl.Event:
        if image.shape != self._plan.input_shape:
            raise ValueError(f"the input has the shape {image.shape}, not {self._plan.input_shape}")
        order = next((order for order in self._inputs if image.transpose(order).flags.c_contiguous), (0, 1, 2))
        self._input_calls = self._inputs[order]
        values = np.ascontiguousarray(image.transpose(order), np.float32)
        buffer, start = self._binder.place_of(self._plan.entry)
        return cl.enqueue_copy(self._queue, buffer, values, dst_offset=start, is_blocking=False)

    def _launch(self) -> list[cl.Event]:
        self._frame = self._frame % 0x7FFFFFFF + 1
        self._stamp.kernel.set_arg(2, struct.pack("i", self._frame))
        calls, queue, enqueue = self._input_calls + self._calls, self._queue, cl.enqueue_nd_range_kernel
        events: list[cl.Event] = []
        for first in range(0, len(calls), _CALLS_PER_FLUSH):
            events += [enqueue(queue, *call) for call in calls[first : first + _CALLS_PER_FLUSH]]
            queue.flush()
        return events

    def _download(self, events: Sequence[cl.Event]) -> dict[str, Floats]:
        values = np.empty(self._plan.exit.shape, np.float32)
        buffer, start = self._binder.place_of(self._plan.exit)
        cl.enqueue_copy(self._queue, values, buffer, src_offset=start)
        _check(events)
        if values[-1:].view(np.int32) != self._frame:
            raise DeviceError("the GPU dropped a frame's work, and the driver reported no error")
        return {
            name: values[view.offset :][: math.prod(view.shape)].reshape(view.shape)
            for name, view in self._plan.outputs.items()
        }


def allocate(context: Context, footprint: Footprint) -> dict[Buffer, Place]:
    arena = context.allocate(footprint.arena_bytes)
    return {buffer: (arena, offset) for buffer, offset in footprint.offsets.items()}


def _check(events: Sequence[cl.Event]) -> None:
    """A launch can fail long after it was accepted, and the commands behind it may run all the same."""
    if (worst := min(event.command_execution_status for event in events)) < 0:
        raise DeviceError(f"a kernel failed on the GPU, with OpenCL's status {worst}")


def _timing(layer: Layer, seconds: float, peak: Callable[[int], float]) -> LayerTiming:
    step, variant, job = layer.step, layer.variant, layer.step.work
    if not (isinstance(job, Job) and variant):
        launch = layer.launches[0]
        values = {"char": "int8", "half": "f16", "float": "f32"}[str(launch.defines["REAL"])]
        return LayerTiming(
            step.layer, f"{launch.kernel.removeprefix('int8_')}_{values}_opencl", step.shape, seconds, 0, 0
        )
    multiplications = math.prod(Product.of(job, variant.winograd)) if variant.winograd else job.multiplications
    share = multiplications / peak(job.value_bytes) / seconds
    weight_bytes = bytes_of(job, variant)[0] if multiplications else 0
    return LayerTiming(step.layer, f"{variant}_f{8 * job.value_bytes}_opencl", step.shape, seconds, share, weight_bytes)
