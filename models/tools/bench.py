"""Times a network, which need not be a detector and need not have weights."""

import logging
import statistics
import time
from typing import Any

import numpy as np

from sightd.backends.protocols import CompileOptions, LayerTiming, Profiled, Program
from sightd.backends.registry import compile_graph
from sightd.core.errors import BackendError
from sightd.models.tools.inspection import InspectedModel

log = logging.getLogger(__name__)

_WARM_UP_RUNS = 2


def time_network(
    inspected: InspectedModel, backend: str, options: CompileOptions, runs: int, *, layers: bool = False
) -> dict[str, Any]:
    graph = inspected.runnable()
    if inspected.weights_path is None:
        log.info("%s has no weights here, so they are seeded", inspected.graph_path.name)
    started = time.perf_counter()
    program = compile_graph(graph, backend, options)
    if layers and not isinstance(program, Profiled):
        raise BackendError(f'the {program.backend} backend cannot time its layers; use the backend "native"')
    load_seconds = time.perf_counter() - started

    random = np.random.default_rng(0)
    seconds = []
    for _ in range(_WARM_UP_RUNS + runs):
        image = random.random(graph.shapes[graph.input], dtype=np.float32)
        started = time.perf_counter()
        program.run(image)
        seconds.append(time.perf_counter() - started)
    del seconds[:_WARM_UP_RUNS]
    timings = program.time_layers(image, runs) if layers and isinstance(program, Profiled) else []
    return {
        **({"layers": [_layer_row(timing) for timing in timings]} if layers else {}),
        "graph": str(inspected.graph_path),
        "seeded": inspected.weights_path is None,
        "size": graph.size,
        "backend": program.backend,
        **_device_facts(program),
        "precision": program.precision if isinstance(program, Profiled) else "fp32",
        "threads": options.threads,
        "runs": runs,
        "load_ms": round(1000 * load_seconds, 1),
        "median_ms": round(1000 * statistics.median(seconds), 3),
        "min_ms": round(1000 * min(seconds), 3),
        "max_ms": round(1000 * max(seconds), 3),
    }


def _device_facts(program: Program) -> dict[str, Any]:
    name = getattr(program, "device_name", None)
    return {"device": name, "device_bytes": getattr(program, "device_bytes", 0)} if name else {}


def _layer_row(timing: LayerTiming) -> dict[str, Any]:
    return {
        "layer": timing.layer,
        "kernel": timing.kernel,
        "shape": timing.shape,
        "ms": round(1000 * timing.seconds, 4),
        "peak_share": round(timing.peak_share, 3),
        "weight_bytes": timing.weight_bytes,
    }
