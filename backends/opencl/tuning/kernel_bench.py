"""Runs one job alone in any variant, to time it and to check it against the numpy backend."""

import math
import statistics
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sightd.backends.numpy.operators import function_for
from sightd.backends.opencl.binding import Binder, Call, Place
from sightd.backends.opencl.context import Context, Uploaded
from sightd.backends.opencl.driver import cl
from sightd.backends.opencl.job import Job, Variant
from sightd.backends.opencl.timing import Stopwatch
from sightd.backends.opencl.windows import launches_for
from sightd.backends.planning.views import CHANNEL_LAST, Buffer, TensorView
from sightd.core.records import Floats
from sightd.graph import ops

_TOLERANCES = {4: 1e-4, 2: 2e-2}
_MAX_RUNS = 9
_SECONDS_FOR_RUNS = 0.03
# Copying this many bytes evicts the weights from the cache, as the other layers of a frame do.
_EVICTING_BYTES = {False: 32 << 20, True: 2 << 20}


class KernelBench:
    def __init__(self, context: Context, job: Job, max_bytes: float) -> None:
        self._context, self._stopwatch = context, Stopwatch(context)
        # Each gets its own buffer, since in a graph two of them may be parts of one.
        source, output, *residual = (_with_own_buffer(view) for view in (job.source, job.output, job.residual) if view)
        random = np.random.default_rng(0)
        self._job = job = Job(_seeded(job.op, random), source, output, *residual)
        values = {
            view: _array(view.buffer, random.random(view.buffer.length, np.float32) - 0.5)
            for view in (source, *residual)
        }
        inputs = (_as_array(*pair).astype(np.float32) for pair in values.items())
        # The reference is channel-last like the results, which makes comparing them several times faster.
        self._expected = np.ascontiguousarray(_reference(job.op, output, *inputs).transpose(CHANNEL_LAST))
        self._max_error = _TOLERANCES[job.value_bytes] * np.linalg.norm(self._expected)

        self._places: dict[Buffer, Place] = {
            view.buffer: (context.allocate(view.buffer.bytes), 0) for view in (*values, output)
        }
        for view, array in values.items():
            cl.enqueue_copy(self._stopwatch.queue, self._places[view.buffer][0], array)
        self._spare_source = context.allocate(source.buffer.bytes)
        cl.enqueue_copy(self._stopwatch.queue, self._spare_source, values[source])
        evicting = int(min(_EVICTING_BYTES[context.device.shares_memory], max_bytes / 16))
        self._evicting = [context.allocate(evicting) for _ in range(2)]
        self._weights: dict[int, list[Uploaded]] = {}

    def seconds(self, variant: Variant) -> float:
        """Returns the variant's time, or infinity if the device cannot run it or its result is wrong."""
        launches = launches_for(self._job, variant)
        if not all(map(self._context.runs, launches)):
            return math.inf
        # The weights stay uploaded for the next variant, unless it packs them differently.
        if variant.winograd not in self._weights:
            self._weights.clear()
            constants = (operand.buffer.values for launch in launches for operand in launch.operands if operand)
            self._weights[variant.winograd] = [self._context.upload(constant) for constant in constants if constant]

        queue, output = self._stopwatch.queue, self._job.output
        between = {
            operand.buffer
            for launch in launches
            for operand in launch.operands
            if operand and not operand.buffer.values
        }
        places = {buffer: (self._context.allocate(buffer.bytes), 0) for buffer in between - set(self._places)}
        binder = Binder(self._context, places | self._places)
        calls = binder.bind(launches)

        result = _array(output.buffer, np.full(output.buffer.length, np.nan, np.float32))
        cl.enqueue_copy(queue, self._places[output.buffer][0], result)
        first = self._timed(calls)
        cl.enqueue_copy(queue, result, self._places[output.buffer][0])
        error = np.linalg.norm(_as_array(output, result).transpose(CHANNEL_LAST) - self._expected)
        if not error <= self._max_error:
            return math.inf
        runs = max(1, min(_MAX_RUNS, round(_SECONDS_FOR_RUNS / first)))
        return statistics.median(self._timed(calls) for _ in range(runs))

    def _timed(self, calls: list[Call]) -> float:
        cl.enqueue_copy(self._stopwatch.queue, *self._evicting)
        # The input is warm, as if the layer before had just written it.
        cl.enqueue_copy(self._stopwatch.queue, self._places[self._job.source.buffer][0], self._spare_source)
        return self._stopwatch.seconds([calls])[0]


def _seeded(op: ops.Conv | ops.MaxPool, random: np.random.Generator) -> ops.Conv | ops.MaxPool:
    """Substitutes seeded weights, since a model's own might overflow on noise and make every variant look wrong."""
    if isinstance(op, ops.MaxPool):
        return op
    weights = (random.random(op.weights.shape, np.float32) - 0.5) * (8 / math.sqrt(math.prod(op.weights.shape[1:])))
    bias = (random.random(op.out_channels, np.float32) - 0.5) / 4
    return replace(op, weights=ops.Weights.of(weights), bias=ops.Weights.of(bias))


def _with_own_buffer(view: TensorView) -> TensorView:
    return TensorView(Buffer(view.buffer.length, view.buffer.value_bytes), view.offset, view.shape, view.strides)


def _array(buffer: Buffer, values: Floats) -> NDArray[Any]:
    return values.astype(f"f{buffer.value_bytes}", copy=False)


def _as_array(view: TensorView, values: NDArray[Any]) -> NDArray[Any]:
    strides = [stride * values.itemsize for stride in view.strides]
    return np.ndarray(view.shape, values.dtype, values, view.offset * values.itemsize, strides)


def _reference(
    op: ops.Conv | ops.MaxPool, output: TensorView, source: Floats, residual: Floats | None = None
) -> Floats:
    with np.errstate(all="ignore"):
        if residual is not None and isinstance(op, ops.Conv) and op.residual_first:
            plain = function_for(replace(op, activation=None), output.shape)(source)
            return function_for(op.activation or ops.Identity(), output.shape)(plain + residual)
        result = function_for(op, output.shape)(source)
        return result if residual is None else result + residual
