"""Picks a backend and compiles a graph on it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from sightd.backends.numpy.operators import function_for
from sightd.backends.opencl.discovery import choose_device
from sightd.backends.protocols import Backend, CompileOptions, Program
from sightd.backends.selection.gpu_presence import reason_to_skip_gpu
from sightd.core.errors import BackendError, excerpt, suggest
from sightd.core.registry import Registry
from sightd.graph.model import SizedGraph
from sightd.graph.passes import fold_constants, simplify, tidy

log = logging.getLogger(__name__)

_BACKENDS: Registry[Callable[[], Backend]] = Registry("sightd.backends", "backend")
_CPU_ORDER = ("native", "numpy")
GPU_BACKEND = "opencl"


def backend_names() -> list[str]:
    return ["auto", *_BACKENDS.names()]


def prepared(graph: SizedGraph) -> SizedGraph:
    """Returns the graph as a backend gets it: tidied, with constants folded, and simplified."""
    return simplify(fold_constants(tidy(graph), function_for))


def compile_graph(graph: SizedGraph, name: str, options: CompileOptions) -> Program:
    """`auto` takes a GPU that wins its benchmark, or the first CPU backend that accepts.

    A named one never falls back.
    """
    if name not in backend_names():
        raise BackendError(f"unknown backend {excerpt(str(name))}; {suggest(str(name), backend_names())}")
    graph = prepared(graph)
    if name == "auto" and not reason_to_skip_gpu(options.gpu) and (program := _on_gpu(graph, options)):
        return program
    if name == GPU_BACKEND and options.gpu:
        # Check the device first: as a refusal, its error would be reported at the `backend` line, not at `gpu`.
        choose_device(options.gpu)
    return _on_first_of(_CPU_ORDER if name == "auto" else (name,), graph, options)


def _on_gpu(graph: SizedGraph, options: CompileOptions) -> Program | None:
    from sightd.backends.selection.auto_gpu import gpu_program
    from sightd.backends.selection.benchmark import CpuBaseline, GpuBackend

    # A CPU without fp16 can still be the baseline and the fallback.
    on_cpu = replace(options, precision="auto") if options.precision == "fp16" else options
    baseline = CpuBaseline(_cpu_name(), lambda network: _on_first_of(_CPU_ORDER, network, on_cpu))
    return gpu_program(graph, options, lambda: cast(GpuBackend, _BACKENDS.load(GPU_BACKEND)()), baseline)


def _cpu_name() -> str:
    from sightd.backends.native.library import load_kernels

    try:
        return load_kernels().name
    except BackendError:
        return "numpy"


def _on_first_of(candidates: tuple[str, ...], graph: SizedGraph, options: CompileOptions) -> Program:
    refused: list[str] = []
    for candidate in candidates:
        backend = _BACKENDS.load(candidate)()
        if reasons := list(backend.refusals(graph, options)):
            refused.append(f"the {candidate} backend cannot run: {'; '.join(reasons)}")
            continue
        for refusal in refused:
            log.warning("running on %s, which is much slower, because %s", candidate, refusal)
        try:
            return backend.compile(graph, options)
        except MemoryError:
            raise BackendError("there is not enough memory for this model; use a smaller model or size") from None
    raise BackendError("\n".join(refused), "precision" if options.precision == "fp16" else "backend")


def refusals_by_backend(graph: SizedGraph, options: CompileOptions) -> dict[str, list[str]]:
    """Returns why each backend cannot run a prepared graph. It loads OpenCL's drivers only where `auto` would."""
    unasked = {GPU_BACKEND: [f"not tried, as {reason}"]} if (reason := reason_to_skip_gpu(options.gpu)) else {}
    return {name: unasked.get(name) or refusals_of(name, graph, options) for name in _BACKENDS.names()}


def refusals_of(name: str, graph: SizedGraph, options: CompileOptions) -> list[str]:
    """A broken backend's error is returned as its reason, so that the other backends can still answer."""
    try:
        return list(dict.fromkeys(_BACKENDS.load(name)().refusals(graph, options)))
    except Exception as cause:
        return [_BACKENDS.explain(cause)]
