"""Tries a GPU against the CPU and the reference, and remembers the verdict."""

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
from sightd.backends.selection.verify import MAX_ERROR, error_of, one_product, precision_of, sample_input
from sightd.graph.checksum import checksum
from sightd.graph.model import SizedGraph

_MAX_RUNS = 9
_SECONDS_OF_RUNS = 1.0
# Tuning gains a few times at best. Below the least time, it is the launch that was measured and not the arithmetic.
_HOPELESS_FACTOR = 10
_HOPELESS_MIN_SECONDS = 0.02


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
class Trial:
    gpu: GpuBackend
    device: Device
    rival: CpuBaseline

    def hopeless(self, graph: SizedGraph, options: CompileOptions) -> Verdict | None:
        """Races one small layer, as a weak GPU's driver can take minutes over a whole model's kernels."""
        probe = one_product()
        if graph.operation_count() <= probe.operation_count():
            return None
        options = replace(options, gpu_memory=None, gpu_tuning=0)
        verdict, _ = self._remembered(probe, options, lambda: (self._race(probe, options)[0], None))
        is_hopeless = verdict.gpu_seconds > max(_HOPELESS_FACTOR * verdict.cpu_seconds, _HOPELESS_MIN_SECONDS)
        return verdict if is_hopeless else None

    def judge(self, graph: SizedGraph, options: CompileOptions) -> tuple[Verdict, Program | None]:
        """With the GPU's program if that has won."""
        verdict, program = self._remembered(graph, options, lambda: self._race_and_check(graph, options))
        return verdict, (program or self.gpu.compile(graph, options)) if verdict.outcome == "faster" else None

    def _race(self, graph: SizedGraph, options: CompileOptions) -> tuple[Verdict, Program]:
        # One after the other, so that the two are never in memory together.
        cpu_seconds = _frame_seconds(self.rival.compile(graph), graph)
        program = self.gpu.compile(graph, options)
        gpu_seconds = _frame_seconds(program, graph)
        outcome: Literal["faster", "slower"] = "faster" if gpu_seconds < cpu_seconds else "slower"
        return Verdict(outcome, precision_of(program), gpu_seconds, cpu_seconds), program

    def _race_and_check(self, graph: SizedGraph, options: CompileOptions) -> tuple[Verdict, Program]:
        verdict, program = self._race(graph, options)
        if verdict.outcome == "faster":
            # Another input than the race's, so that a result left over from that cannot pass.
            image = 1 - sample_input(graph)
            error = error_of(program.run(image), graph, image)
            is_right = error <= MAX_ERROR[precision_of(program)]
            verdict = replace(verdict, outcome="faster" if is_right else "wrong", error=error)
        return verdict, program

    def _remembered(
        self, graph: SizedGraph, options: CompileOptions, measure: Callable[[], tuple[Verdict, Program | None]]
    ) -> tuple[Verdict, Program | None]:
        cache, settled = DeviceCache(self.device), replace(options, gpu=None, gpu_tuning=0)

        @functools.cache
        def entry(fingerprint: str) -> str:
            return f"verdict-{digest(fingerprint, checksum(graph), settled, self.rival.name, version('sightd'))}.json"

        if (before := self.gpu.fingerprint(graph, options)) and (known := cache.read_json(entry(before))):
            return Verdict(**known), None
        verdict, program = measure()
        # Compiling may have tuned, and the verdict is on the kernels that came of that.
        if after := self.gpu.fingerprint(graph, replace(options, gpu_tuning=0)):
            cache.write_json(entry(after), asdict(verdict))
        return verdict, program


def _frame_seconds(program: Program, graph: SizedGraph) -> float:
    """With the transfers. The first run does not count, as drivers finish compiling in it."""
    image, seconds = sample_input(graph), list[float]()
    program.run(image)
    while len(seconds) < _MAX_RUNS and sum(seconds) < _SECONDS_OF_RUNS:
        started = time.perf_counter()
        program.run(image)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)
