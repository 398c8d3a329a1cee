"""Times launches on the device."""

import time
from collections.abc import Sequence

from sightd.backends.opencl.binding import Binder, Call
from sightd.backends.opencl.context import Context
from sightd.backends.opencl.driver import cl
from sightd.backends.opencl.launch import Launch, types_of
from sightd.backends.planning.views import TensorView

# Old Mesa has no timers, and reports a nanosecond for everything.
_MIN_NANOSECONDS = 50
_PEAK_ITEMS_PER_UNIT = 2048
_PEAK_MULTIPLIES_PER_TURN = 256
_PEAK_SECONDS = 0.002


class Stopwatch:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.queue = cl.CommandQueue(context.handle, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def seconds(self, groups: Sequence[Sequence[Call]]) -> list[float]:
        """Runs each group of calls after whatever is in the queue, and returns the seconds that each took."""
        events = [[cl.enqueue_nd_range_kernel(self.queue, *call) for call in calls] for calls in groups]
        self.queue.finish()
        spans = [sum(event.profile.end - event.profile.start for event in group) for group in events]
        if max(spans) >= _MIN_NANOSECONDS:
            return [span / 1e9 for span in spans]
        return [self._wall_seconds(calls) for calls in groups]

    def _wall_seconds(self, calls: Sequence[Call]) -> float:
        started = time.perf_counter()
        for call in calls:
            cl.enqueue_nd_range_kernel(self.queue, *call)
        self.queue.finish()
        return time.perf_counter() - started

    def peak_rate(self, value_bytes: int) -> float:
        """Measures the peak rate of an idle device, in multiplications per second."""
        items = _PEAK_ITEMS_PER_UNIT * self._context.device.compute_units
        output = TensorView.new((items,), value_bytes=value_bytes)
        binder = Binder(self._context, {output.buffer: (self._context.allocate(output.buffer.bytes), 0)})
        defines, turns = {**types_of(output), "MULTIPLIES_PER_TURN": _PEAK_MULTIPLIES_PER_TURN}, 4
        while True:
            calls = binder.bind([Launch("peak", defines, {"turns": turns}, (output,), (items, 1, 1), (128, 1, 1))])
            if (seconds := min(self.seconds([calls] * 3))) >= _PEAK_SECONDS:
                return items * turns * _PEAK_MULTIPLIES_PER_TURN / seconds
            turns *= 4
