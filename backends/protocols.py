"""The interface of a backend. Its entry point in `sightd.backends` names a class that takes no arguments."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from sightd.core.records import Floats
from sightd.graph.model import SizedGraph

Precision = Literal["auto", "fp32", "fp16"]


@dataclass(frozen=True)
class CompileOptions:
    threads: int
    precision: Precision = "auto"
    gpu: str | None = None
    """An OpenCL device's number, or a part of its name."""
    gpu_memory: int | None = None
    """The most megabytes that a program may use on the GPU."""
    gpu_tuning: float = 0.0
    """The seconds that compiling may spend on trying kernels."""
    input_range: tuple[float, float] = (0.0, 1.0)
    """The lowest and highest value of a real input. A model's rounding errors say little on others."""
    takes_turns: bool = field(default=False, repr=False)
    """Programs with this set never need to run at the same time, so they may share threads and working memory."""


class Program(Protocol):
    """It may also have `resized(graph)`, which compiles the same model at another size and shares its memory."""

    @property
    def backend(self) -> str:
        """The name of what runs the program, such as `neon`."""

    def run(self, image: Floats) -> dict[str, Floats]:
        """Takes an array of the input's shape with any strides, and returns new arrays. It is thread-safe."""


@dataclass(frozen=True)
class LayerTiming:
    layer: str
    kernel: str
    shape: str
    seconds: float
    peak_share: float
    """The layer's multiplication rate, as a share of the peak rate of the same threads."""
    weight_bytes: int


@runtime_checkable
class Profiled(Protocol):
    """The optional members of a program that can time its layers."""

    @property
    def precision(self) -> str:
        """The precision that the program computes in at present."""

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]: ...


class ProfiledProgram(Program, Profiled, Protocol):
    pass


class Backend(Protocol):
    def refusals(self, graph: SizedGraph, options: CompileOptions) -> Iterator[str]:
        """Yields each reason why this graph cannot run here."""

    def compile(self, graph: SizedGraph, options: CompileOptions) -> Program: ...
