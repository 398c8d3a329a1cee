"""Picks a backend and compiles a graph on it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import cast, get_args

import numpy as np

from sightd.backends.native.topology import default_threads
from sightd.backends.numpy.operators import function_for
from sightd.backends.opencl.discovery import NO_GPU, choose_device
from sightd.backends.protocols import Backend, CompileOptions, Precision, Program
from sightd.backends.selection.auto_gpu import gpu_program, why_not_look
from sightd.backends.selection.benchmark import CpuBaseline, GpuBackend
from sightd.core import limits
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


def compile_options(
    threads: int | None = None,
    precision: Precision = "auto",
    *,
    gpu: str | int | None = None,
    gpu_memory: int | None = None,
    gpu_tuning: float = 0,
) -> CompileOptions:
    if threads is None:
        threads = min(default_threads(), limits.MAX_THREADS)
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= limits.MAX_THREADS:
        raise BackendError(f"threads must be a whole number from 1 to {limits.MAX_THREADS}, not {threads!r}")
    if precision not in get_args(Precision):
        raise BackendError(f"unknown precision {precision!r}; choose from {', '.join(get_args(Precision))}")
    if gpu_memory is not None and not (_is_whole(gpu_memory) and 1 <= gpu_memory <= limits.MAX_GPU_MEGABYTES):
        wanted = f"a whole number of megabytes from 1 to {limits.MAX_GPU_MEGABYTES:,}"
        raise BackendError(f"gpu_memory must be {wanted}, not {gpu_memory!r}", "gpu_memory")
    is_number = _is_whole(gpu_tuning) or isinstance(gpu_tuning, float | np.floating)
    if not is_number or not 0 <= gpu_tuning <= limits.MAX_TUNING_SECONDS:
        wanted = f"a number of seconds from 0 to {limits.MAX_TUNING_SECONDS}"
        raise BackendError(f"gpu_tuning must be {wanted}, not {gpu_tuning!r}", "gpu_tuning")
    return CompileOptions(int(threads), precision, gpu_name(gpu), gpu_memory and int(gpu_memory), float(gpu_tuning))


def gpu_name(gpu: str | int | None) -> str | None:
    """As `CompileOptions` holds it."""
    if gpu is None:
        return None
    name = str(gpu).strip()
    if not (isinstance(gpu, str) or _is_whole(gpu)) or not 1 <= len(name) <= limits.MAX_GPU_NAME:
        wanted = f'a device\'s number, up to {limits.MAX_GPU_NAME} characters of its name, "auto" or "{NO_GPU}"'
        raise BackendError(f"gpu must be {wanted}, not {excerpt(name)}", "gpu")
    return {"auto": None, NO_GPU: NO_GPU}.get(name.lower(), name)


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def prepared(graph: SizedGraph) -> SizedGraph:
    """As a backend gets it."""
    return simplify(fold_constants(tidy(graph), function_for))


def compile_graph(graph: SizedGraph, name: str, options: CompileOptions) -> Program:
    """`auto` takes a GPU that proves itself, or the first CPU backend that accepts. A named one never falls back."""
    if name not in backend_names():
        raise BackendError(f"unknown backend {excerpt(str(name))}; {suggest(str(name), backend_names())}")
    graph = prepared(graph)
    if name == "auto" and not why_not_look(options.gpu) and (program := _on_gpu(graph, options)):
        return program
    if name == GPU_BACKEND and options.gpu:
        # As a refusal, its error would be laid at the backend's line.
        choose_device(options.gpu)
    return _on_first_of(_CPU_ORDER if name == "auto" else (name,), graph, options)


def _on_gpu(graph: SizedGraph, options: CompileOptions) -> Program | None:
    # A CPU without fp16 can still be raced, and take over.
    on_cpu = replace(options, precision="auto") if options.precision == "fp16" else options
    rival = CpuBaseline(_cpu_name(), lambda network: _on_first_of(_CPU_ORDER, network, on_cpu))
    return gpu_program(graph, options, lambda: cast(GpuBackend, _BACKENDS.load(GPU_BACKEND)()), rival)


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
    """Why each installed backend cannot run a prepared graph. It loads OpenCL's drivers only where `auto` would."""
    unasked = {GPU_BACKEND: [f"not tried, as {reason}"]} if (reason := why_not_look(options.gpu)) else {}
    return {name: unasked.get(name) or refusals_of(name, graph, options) for name in _BACKENDS.names()}


def refusals_of(name: str, graph: SizedGraph, options: CompileOptions) -> list[str]:
    """A backend that is broken gives that as its reason, and so spoils no other's answer."""
    try:
        return list(dict.fromkeys(_BACKENDS.load(name)().refusals(graph, options)))
    except Exception as cause:
        return [_BACKENDS.explain(cause)]
