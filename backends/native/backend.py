"""The native backend, and its variants that require one instruction set."""

from collections.abc import Iterator
from functools import partial

from sightd.backends.native.library import Kernels, load_kernels
from sightd.backends.native.lowering import lower
from sightd.backends.native.program import NativeProgram
from sightd.backends.planning.fp16 import mark_fp32_layers, supports_fp16
from sightd.backends.protocols import CompileOptions, Program
from sightd.backends.selection.fp16_guard import GuardedProgram
from sightd.core.errors import BackendError
from sightd.graph.fusion import fuse
from sightd.graph.model import SizedGraph


class NativeBackend:
    instruction_set: str | None = None

    def refusals(self, graph: SizedGraph, options: CompileOptions) -> Iterator[str]:
        try:
            kernels = load_kernels(self.instruction_set)
        except BackendError as error:
            yield str(error)
            return
        if options.precision == "fp16" and not kernels.fp16:
            yield "it has no fp16 arithmetic on this CPU; use precision auto or fp32"

    def compile(self, graph: SizedGraph, options: CompileOptions) -> Program:
        kernels = load_kernels(self.instruction_set)
        graph = fuse(graph)
        build_fp32 = partial(_build, graph, kernels, options.threads, use_fp16=False)
        if options.precision == "fp32" or not kernels.fp16 or not supports_fp16(graph):
            return build_fp32()
        return GuardedProgram(_build(mark_fp32_layers(graph), kernels, options.threads, use_fp16=True), build_fp32)


def _build(graph: SizedGraph, kernels: Kernels, threads: int, *, use_fp16: bool) -> NativeProgram:
    return NativeProgram(lower(graph, threads, kernels.fp32, kernels.fp16 if use_fp16 else None), kernels, threads)


class NeonBackend(NativeBackend):
    instruction_set = "neon"


class Avx512Backend(NativeBackend):
    instruction_set = "avx512"


class Avx2Backend(NativeBackend):
    instruction_set = "avx2"


class PortableBackend(NativeBackend):
    instruction_set = "portable"
