"""The native backend, and its variants that insist on one instruction set."""

from collections.abc import Iterator

from sightd.backends.native.library import load_kernels
from sightd.backends.native.lowering import lower
from sightd.backends.native.program import NativeProgram
from sightd.backends.native.steps import Target
from sightd.backends.protocols import CompileOptions
from sightd.core.errors import BackendError
from sightd.graph.fusion import fuse
from sightd.graph.model import SizedGraph


class NativeBackend:
    instruction_set: str | None = None

    def refusals(self, graph: SizedGraph, options: CompileOptions) -> Iterator[str]:
        try:
            load_kernels(self.instruction_set)
        except BackendError as error:
            yield str(error)
        if options.precision == "fp16":
            yield "it has no fp16 arithmetic; use precision auto or fp32"

    def compile(self, graph: SizedGraph, options: CompileOptions) -> NativeProgram:
        kernels = load_kernels(self.instruction_set)
        table = kernels.table
        sizes = table.lanes, table.tile_columns, table.depthwise_pixels, table.word_values
        target = Target(*sizes, bool(table.splits_weight_words), options.threads)
        return NativeProgram(lower(fuse(graph), target), kernels, options.threads)


class NeonBackend(NativeBackend):
    instruction_set = "neon"


class Avx2Backend(NativeBackend):
    instruction_set = "avx2"


class PortableBackend(NativeBackend):
    instruction_set = "portable"
