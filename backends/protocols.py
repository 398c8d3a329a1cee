"""What a backend offers. Its entry point in `sightd.backends` names a class that takes no arguments."""

from collections.abc import Iterator
from dataclasses import dataclass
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
    """The most megabytes that a program may hold there."""
    gpu_tuning: float = 0.0
    """The seconds that compiling may spend on trying kernels."""


class Program(Protocol):
    @property
    def backend(self) -> str:
        """What really runs, such as `neon`."""

    def run(self, image: Floats) -> dict[str, Floats]:
        """Takes the input's shape with any strides, and returns new arrays. Safe from several threads."""


@dataclass(frozen=True)
class LayerTiming:
    layer: str
    kernel: str
    shape: str
    seconds: float
    peak_share: float
    """Of the rate at which the same threads multiply when they do nothing else."""
    weight_bytes: int


@runtime_checkable
class Profiled(Protocol):
    """What a program may offer besides."""

    @property
    def precision(self) -> str:
        """What it computes in now."""

    def time_layers(self, image: Floats, runs: int) -> list[LayerTiming]: ...


class ProfiledProgram(Program, Profiled, Protocol):
    pass


class Backend(Protocol):
    def refusals(self, graph: SizedGraph, options: CompileOptions) -> Iterator[str]:
        """Each reason why this graph cannot run here."""

    def compile(self, graph: SizedGraph, options: CompileOptions) -> Program: ...
