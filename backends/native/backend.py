"""The native backend, and its variants that require one instruction set."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sightd.backends.native.library import load_kernels
from sightd.backends.native.lowering import lower
from sightd.backends.native.pool import Pool, shared_pool
from sightd.backends.native.program import NativeProgram
from sightd.backends.planning.fp16 import mark_fp32_layers, supports_fp16
from sightd.backends.protocols import CompileOptions, Program
from sightd.backends.selection.fp16_guard import GuardedProgram
from sightd.core.errors import BackendError
from sightd.graph.fusion import fuse
from sightd.graph.int8 import with_integer_sums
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
        pool = (shared_pool if options.takes_turns else Pool)(kernels, options.threads)
        return _Model(pool, use_fp16=options.precision != "fp32" and bool(kernels.fp16)).compile(graph)


class _Model:
    """What one model's programs share, whatever their input sizes. The first size decides how weights are packed."""

    def __init__(self, pool: Pool, *, use_fp16: bool) -> None:
        self._pool, self._use_fp16 = pool, use_fp16
        self._packings: dict[bool, dict[str, str]] = {True: {}, False: {}}
        self._fp32_tensors: set[str] | None = None

    def compile(self, graph: SizedGraph) -> Program:
        graph = fuse(with_integer_sums(graph))
        if not self._use_fp16 or not supports_fp16(graph):
            return self._build(graph, use_fp16=False)
        return GuardedProgram(self._build(self._marked(graph), use_fp16=True), partial(self._leave_fp16, graph))

    def _marked(self, graph: SizedGraph) -> SizedGraph:
        """Marking reads every weight, so it is done once."""
        if self._fp32_tensors is None:
            self._fp32_tensors = {node.output for node in mark_fp32_layers(graph).nodes if node.needs_fp32}
        nodes = (replace(node, needs_fp32=True) if node.output in self._fp32_tensors else node for node in graph.nodes)
        return replace(graph, nodes=tuple(nodes))

    def _leave_fp16(self, graph: SizedGraph) -> NativeProgram:
        self._use_fp16 = False
        return self._build(graph, use_fp16=False)

    def _build(self, graph: SizedGraph, *, use_fp16: bool) -> NativeProgram:
        pool, kernels = self._pool, self._pool.kernels
        fp16 = kernels.fp16 if use_fp16 else None
        plan = lower(graph, pool.threads, kernels.fp32, fp16, self._packings[use_fp16], kernels.int8)
        return NativeProgram(plan, pool, self.compile)


class NeonBackend(NativeBackend):
    instruction_set = "neon"


class Avx512Backend(NativeBackend):
    instruction_set = "avx512"


class Avx2Backend(NativeBackend):
    instruction_set = "avx2"


class PortableBackend(NativeBackend):
    instruction_set = "portable"
