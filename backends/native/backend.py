"""The native backend, and its variants that insist on one instruction set."""

import logging
import threading
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sightd.backends.native.library import Kernels, load_kernels
from sightd.backends.native.lowering import lower
from sightd.backends.native.precision import suits_halves
from sightd.backends.native.program import NativeProgram
from sightd.backends.protocols import CompileOptions, LayerTiming, Program
from sightd.core.errors import BackendError
from sightd.core.records import Floats
from sightd.graph.fusion import fuse
from sightd.graph.model import SizedGraph

log = logging.getLogger(__name__)


class NativeBackend:
    instruction_set: str | None = None

    def refusals(self, graph: SizedGraph, options: CompileOptions) -> Iterator[str]:
        try:
            kernels = load_kernels(self.instruction_set)
        except BackendError as error:
            yield str(error)
            return
        if options.precision == "fp16" and not kernels.half:
            yield "it has no fp16 arithmetic on this CPU; use precision auto or fp32"

    def compile(self, graph: SizedGraph, options: CompileOptions) -> Program:
        kernels = load_kernels(self.instruction_set)
        build = partial(_build, fuse(graph), kernels, options.threads)
        if options.precision == "fp32" or not kernels.half or not suits_halves(graph):
            return build(halves=False)
        return GuardedProgram(build(halves=True), partial(build, halves=False))


def _build(graph: SizedGraph, kernels: Kernels, threads: int, *, halves: bool) -> NativeProgram:
    return NativeProgram(lower(graph, threads, kernels.single, kernels.half if halves else None), kernels, threads)


class GuardedProgram:
    """Runs in fp16 until a frame overflows. That frame and all after it run in fp32.

    An overflow spreads to the outputs as an infinity or a NaN, unless an activation saturates, which gives
    the right value anyway.
    """

    def __init__(self, program: NativeProgram, in_floats: Callable[[], NativeProgram]) -> None:
        self.backend = program.backend
        self._program = program
        self._in_floats = in_floats
        self._lock = threading.Lock()

    @property
    def precision(self) -> str:
        return self._program.precision

    def run(self, image: Floats) -> dict[str, Floats]:
        with self._lock:
            outputs = self._program.run(image)
            if self.precision == "fp32" or all(map(_is_finite, outputs.values())) or not _is_finite(image):
                return outputs
            log.warning('this model overflows fp16, so it runs in fp32 from now on; set "precision: fp32" to start so')
            self._program = self._in_floats()
            return self._program.run(image)

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]:
        return self._program.time_layers(image, runs)


def _is_finite(values: Floats) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(values.sum()))


class NeonBackend(NativeBackend):
    instruction_set = "neon"


class Avx512Backend(NativeBackend):
    instruction_set = "avx512"


class Avx2Backend(NativeBackend):
    instruction_set = "avx2"


class PortableBackend(NativeBackend):
    instruction_set = "portable"
