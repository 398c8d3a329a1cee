"""Compiles for OpenCL, and finds what a start costs in a process that holds nothing else."""

import multiprocessing
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.harness.job import Job
from sightd.backends.protocols import CompileOptions
from sightd.backends.registry import compile_graph
from sightd.graph.files import load_graph
from sightd.graph.shapes import with_size


@dataclass(frozen=True)
class Costs:
    compile_s: float
    """Up to the first result, with any tuning."""
    cached_compile_s: float
    counted_mb: float
    driver_mb: float | None
    """With the context. Only NVIDIA's driver tells."""


def start(job: Job, options: CompileOptions, cache: Path | None) -> tuple[Any, Costs]:
    """The program and its costs. With no `cache`, the user's own is used."""
    with mock.patch.dict(os.environ, {"XDG_CACHE_HOME": str(cache)} if cache else {}):
        program, seconds = _timed_compile(job, options)
        # In this process the context may be there already, and tuning may have left memory with the driver.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            cached_seconds, driver_mb = fresh.submit(_start_again, job, replace(options, gpu_tuning=0)).result()
    return program, Costs(seconds, cached_seconds, program.device_bytes / 1e6, driver_mb)


def _timed_compile(job: Job, options: CompileOptions) -> tuple[Any, float]:
    graph = with_size(load_graph(job.param, job.weights), job.size)
    started = time.perf_counter()
    program = compile_graph(graph, "opencl", options)
    # Drivers put off allocating, and some compiling, until the first launch.
    program.run(job.image(0))
    return program, time.perf_counter() - started


def _start_again(job: Job, options: CompileOptions) -> tuple[float, float | None]:
    before = _used_megabytes()
    _still_held, seconds = _timed_compile(job, options)
    after = _used_megabytes()
    return seconds, None if before is None or after is None else after - before


def _used_megabytes() -> float | None:
    """Of all NVIDIA cards, by all processes."""
    query = "nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"
    try:
        mebibytes = subprocess.run(query, capture_output=True, check=True, timeout=30).stdout.split()
        return sum(map(float, mebibytes)) * 2**20 / 1e6
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
