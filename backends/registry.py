"""Picks a backend and compiles a graph on it."""

import logging
from collections.abc import Callable
from typing import get_args

import numpy as np

from sightd.backends.cores import default_threads
from sightd.backends.numpy.operators import function_for
from sightd.backends.protocols import Backend, CompileOptions, Precision, Program
from sightd.core import limits
from sightd.core.errors import BackendError, excerpt, suggest
from sightd.core.registry import Registry
from sightd.graph.model import SizedGraph
from sightd.graph.passes import fold_constants, simplify, tidy

log = logging.getLogger(__name__)

_BACKENDS: Registry[Callable[[], Backend]] = Registry("sightd.backends", "backend")
_AUTO_ORDER = ("native", "numpy")


def backend_names() -> list[str]:
    return ["auto", *_BACKENDS.names()]


def compile_options(threads: int | None = None, precision: Precision = "auto") -> CompileOptions:
    if threads is None:
        threads = min(default_threads(), limits.MAX_THREADS)
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= limits.MAX_THREADS:
        raise BackendError(f"threads must be a whole number from 1 to {limits.MAX_THREADS}, not {threads!r}")
    if precision not in get_args(Precision):
        raise BackendError(f"unknown precision {precision!r}; choose from {', '.join(get_args(Precision))}")
    return CompileOptions(int(threads), precision)


def prepared(graph: SizedGraph) -> SizedGraph:
    """As a backend gets it."""
    return simplify(fold_constants(tidy(graph), function_for))


def compile_graph(graph: SizedGraph, name: str, options: CompileOptions) -> Program:
    """`auto` takes the first backend that accepts, and logs each refusal. A named one never falls back."""
    if name not in backend_names():
        raise BackendError(f"unknown backend {excerpt(str(name))}; {suggest(str(name), backend_names())}")
    graph = prepared(graph)
    refused: list[str] = []
    for candidate in _AUTO_ORDER if name == "auto" else (name,):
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
    """Why each installed backend cannot run a prepared graph. One that is broken spoils no other's answer."""

    def refusals(name: str) -> list[str]:
        try:
            return list(dict.fromkeys(_BACKENDS.load(name)().refusals(graph, options)))
        except Exception as cause:
            return [_BACKENDS.explain(cause)]

    return {name: refusals(name) for name in _BACKENDS.names()}
