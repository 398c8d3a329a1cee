"""Compares a GPU's speed with the CPU's and its results with the reference, and caches the verdict."""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Literal, Protocol

from sightd.backends.opencl.cache import DeviceCache, digest
from sightd.backends.opencl.device import Device
from sightd.backends.protocols import Backend, CompileOptions, Program
from sightd.backends.selection.verify import MAX_ERROR, error_of, pointwise_graph, precision_of, sample_input
from sightd.core.records import Floats
from sightd.graph.checksum import checksum
from sightd.graph.int8 import tensor_levels
from sightd.graph.model import SizedGraph

_MAX_RUNS = 9
_SECONDS_OF_RUNS = 1.0
# Tuning gains a few times at best. A time below the minimum measures the launch and not the arithmetic.
_REJECT_SLOWDOWN = 10
_REJECT_MIN_SECONDS = 0.02


class GpuBackend(Backend, Protocol):
    def fingerprint(self, graph: SizedGraph, options: CompileOptions) -> str | None: ...


@dataclass(frozen=True)
class CpuBaseline:
    """The CPU backend that would run otherwise."""

    name: str
    compile: Callable[[SizedGraph], Program]


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["faster", "slower", "wrong"]
    precision: str
    gpu_seconds: float
    cpu_seconds: float
    error: float = 0.0


@dataclass(frozen=True)
class GpuBenchmark:
    gpu: GpuBackend
    device: Device
    baseline: CpuBaseline

    def quick_rejection(self, graph: SizedGraph, options: CompileOptions) -> Verdict | None:
        """Returns a verdict if the GPU is far slower on one small layer.

        This comes first because a weak GPU's driver can take minutes to build a whole model's kernels.
        """
        probe = pointwise_graph()
        if graph.operation_count() <= probe.operation_count():
            return None
        options = replace(options, gpu_memory=None, gpu_tuning=0, input_range=CompileOptions.input_range)
        verdict, _ = self._cached(probe, options, lambda: (self._compare_speed(probe, options)[0], None))
        is_too_slow = verdict.gpu_seconds > max(_REJECT_SLOWDOWN * verdict.cpu_seconds, _REJECT_MIN_SECONDS)
        return verdict if is_too_slow else None

    def run_on(self, graph: SizedGraph, options: CompileOptions) -> tuple[Verdict, Program | None]:
        """Returns the verdict, and the GPU's program if the GPU has won."""
        verdict, program = self._cached(graph, options, lambda: self._compare_and_verify(graph, options))
        return verdict, (program or self.gpu.compile(graph, options)) if verdict.outcome == "faster" else None

    def _compare_speed(self, graph: SizedGraph, options: CompileOptions) -> tuple[Verdict, Program]:
        # Time one after the other, so that the two programs are never in memory together.
        image = sample_input(graph, options.input_range)
        cpu_seconds = _frame_seconds(self.baseline.compile(graph), image)
        program = self.gpu.compile(graph, options)
        gpu_seconds = _frame_seconds(program, image)
        outcome: Literal["faster", "slower"] = "faster" if gpu_seconds < cpu_seconds else "slower"
        return Verdict(outcome, precision_of(program), gpu_seconds, cpu_seconds), program

    def _compare_and_verify(self, graph: SizedGraph, options: CompileOptions) -> tuple[Verdict, Program]:
        verdict, program = self._compare_speed(graph, options)
        if verdict.outcome == "faster":
            # Use another input than the timed one, so that a stale result cannot pass.
            image = sample_input(graph, options.input_range, seed=1)
            error = error_of(program.run(image), graph, image)
            # In int8, one value that rounds the other way spreads about as far as the rounding of fp16 does.
            is_right = error <= MAX_ERROR["fp16" if tensor_levels(graph) else precision_of(program)]
            verdict = replace(verdict, outcome="faster" if is_right else "wrong", error=error)
        return verdict, program

    def _cached(
        self, graph: SizedGraph, options: CompileOptions, measure: Callable[[], tuple[Verdict, Program | None]]
    ) -> tuple[Verdict, Program | None]:
        cache, settings = DeviceCache(self.device), replace(options, gpu=None, gpu_tuning=0)

        @functools.cache
        def entry(fingerprint: str) -> str:
            return (
                f"verdict-{digest(fingerprint, checksum(graph), settings, self.baseline.name, version('sightd'))}.json"
            )

        if (before := self.gpu.fingerprint(graph, options)) and (known := cache.read_json(entry(before))):
            return Verdict(**known), None
        verdict, program = measure()
        # Compiling may have tuned the kernels, and the verdict applies to the tuned ones.
        if after := self.gpu.fingerprint(graph, replace(options, gpu_tuning=0)):
            cache.write_json(entry(after), asdict(verdict))
        return verdict, program


def _frame_seconds(program: Program, image: Floats) -> float:
    """Returns a frame's median time, with transfers.

    The first run is not counted, as drivers finish compiling in it.
    """
    seconds = list[float]()
    program.run(image)
    while len(seconds) < _MAX_RUNS and sum(seconds) < _SECONDS_OF_RUNS:
        started = time.perf_counter()
        program.run(image)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)
