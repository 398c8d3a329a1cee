"""Decides whether `auto` runs a graph on a GPU, and says why."""

import logging
from collections.abc import Callable
from dataclasses import replace

from sightd.backends.opencl import sysfs
from sightd.backends.opencl.discovery import choose_device
from sightd.backends.protocols import CompileOptions, Program
from sightd.backends.selection import failover
from sightd.backends.selection.benchmark import CpuBaseline, GpuBackend, GpuBenchmark, Verdict
from sightd.backends.selection.verify import MAX_ERROR
from sightd.core.errors import BackendError, SightdError
from sightd.core.registry import place_fault
from sightd.core.throttle import Throttle
from sightd.graph.model import SizedGraph

log = logging.getLogger(__name__)
_throttle = Throttle()


def gpu_program(
    graph: SizedGraph, options: CompileOptions, load: Callable[[], GpuBackend], baseline: CpuBaseline
) -> Program | None:
    """Returns a program on the GPU, or None if the CPU should run. No GPU fault keeps a model from loading."""
    try:
        device = choose_device(options.gpu)
    except BackendError as error:
        return _decline(str(error), logging.WARNING if options.gpu else logging.INFO)
    if device in failover.abandoned:
        return None
    if not device.is_gpu:
        if options.gpu:
            return _decline(f'{device.name} is not one; only "backend: opencl" takes it', logging.WARNING)
        return _decline("; ".join(["OpenCL lists none", *sysfs.advice()]), logging.INFO)
    try:
        program = _program_if_faster(GpuBenchmark(load(), device, baseline), graph, options)
    except Exception as cause:
        problem = cause if isinstance(cause, SightdError) else place_fault(cause)
        return _decline(f"{device.name} failed its trial: {problem}", logging.WARNING)
    return program and failover.FailoverProgram(program, device, lambda: baseline.compile(graph))


def _program_if_faster(benchmark: GpuBenchmark, graph: SizedGraph, options: CompileOptions) -> Program | None:
    name = benchmark.device.name
    if reasons := list(dict.fromkeys(benchmark.gpu.refusals(graph, options))):
        return _decline(f"{name} cannot run this model: {'; '.join(reasons[:3])}", logging.INFO)
    if probe := benchmark.quick_rejection(graph, options):
        return _decline(f"on a test layer, {name} takes {_describe_times(probe, benchmark.baseline)}", logging.INFO)

    verdict, program = benchmark.run_on(graph, options)
    if (verdict.outcome, verdict.precision, options.precision) == ("wrong", "fp16", "auto"):
        _log_throttled(logging.INFO, f"trying fp32 on {name}, as {_describe_error(verdict)}")
        verdict, program = benchmark.run_on(graph, replace(options, precision="fp32"))
    if verdict.outcome == "wrong":
        return _decline(f"{name} fails the self-check: {_describe_error(verdict)}", logging.WARNING)
    frame = "a {}x{} frame in {} takes {}".format(
        *graph.size, verdict.precision, _describe_times(verdict, benchmark.baseline)
    )
    if program is None:
        return _decline(f"on {name}, {frame}", logging.INFO)
    _log_throttled(logging.INFO, f"using the GPU {name}, where {frame}")
    return program


def _describe_times(verdict: Verdict, baseline: CpuBaseline) -> str:
    return f"{1000 * verdict.gpu_seconds:.1f} ms against {1000 * verdict.cpu_seconds:.1f} ms on {baseline.name}"


def _describe_error(verdict: Verdict) -> str:
    max_error = MAX_ERROR[verdict.precision]
    return f"its {verdict.precision} results are {verdict.error:.1e} from the numpy backend's, over {max_error:.0e}"


def _decline(reason: str, level: int) -> Program | None:
    _log_throttled(level, f"not using a GPU: {reason}")
    return None


def _log_throttled(level: int, text: str) -> None:
    """With "size: fit", the choice is made again for each new size, mostly with the same message."""
    if _throttle.allow(text):
        log.log(level, "%s", text)
