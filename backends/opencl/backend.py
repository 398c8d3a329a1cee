"""The OpenCL backend. Importing this module does not load a driver."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sightd.backends.opencl.cache import DeviceCache, digest
from sightd.backends.opencl.device import Device
from sightd.backends.opencl.discovery import choose_device
from sightd.backends.opencl.lowering import Plan, lower
from sightd.backends.opencl.sources import kernels_digest
from sightd.backends.opencl.tuning.selection import select
from sightd.backends.planning.fp16 import mark_fp32_layers, supports_fp16
from sightd.backends.protocols import CompileOptions, ProfiledProgram, Program
from sightd.backends.selection.fp16_guard import GuardedProgram
from sightd.core.errors import BackendError, DeviceError
from sightd.graph.fusion import fuse
from sightd.graph.int8 import with_integer_sums
from sightd.graph.model import SizedGraph


class OpenclBackend:
    def refusals(self, graph: SizedGraph, options: CompileOptions) -> Iterator[str]:
        try:
            device = choose_device(options.gpu)
        except BackendError as error:
            yield str(error)
            return
        if options.precision == "fp16" and not device.has_fp16:
            yield f"{device.name} has no fp16 arithmetic (cl_khr_fp16); use precision auto or fp32"

    def compile(self, graph: SizedGraph, options: CompileOptions) -> Program:
        device, graph = choose_device(options.gpu), fuse(with_integer_sums(graph))
        program = _build(_first_plan(graph, device, options), device, options)
        return (
            program
            if program.precision == "fp32"
            else GuardedProgram(program, partial(_build_fp32, graph, device, options))
        )

    def fingerprint(self, graph: SizedGraph, options: CompileOptions) -> str | None:
        """Returns a digest of the kernels that `compile` would choose, or None if it would still tune."""
        from sightd.backends.opencl.tuning.tuner import Tuner

        device = choose_device(options.gpu)
        tuner, plan = Tuner(device, options.gpu_memory), _first_plan(fuse(with_integer_sums(graph)), device, options)
        if options.gpu_tuning and tuner.unfinished(plan.jobs) and DeviceCache(device).is_writable():
            return None
        choices = [(job.key, tuner.timings_of(job)) for job in plan.jobs]
        return digest(kernels_digest(), replace(device, index=0), plan.has_fp16, options.gpu_memory, choices)


def _first_plan(graph: SizedGraph, device: Device, options: CompileOptions) -> Plan:
    if options.precision == "fp32" or not device.has_fp16 or not supports_fp16(graph):
        return lower(graph, use_fp16=False)
    return lower(mark_fp32_layers(graph), use_fp16=True)


def _build_fp32(graph: SizedGraph, device: Device, options: CompileOptions) -> ProfiledProgram:
    """Builds the fp32 fallback, untuned because a frame is waiting.

    A failure is the device's fault, not the frame's.
    """
    try:
        return _build(lower(graph, use_fp16=False), device, replace(options, gpu_tuning=0))
    except BackendError as error:
        raise DeviceError(f"fp16 has overflowed, and fp32 cannot run: {error}") from None


def _build(plan: Plan, device: Device, options: CompileOptions) -> ProfiledProgram:
    from sightd.backends.opencl.context import context_for
    from sightd.backends.opencl.driver import driver_errors
    from sightd.backends.opencl.program import OpenclProgram
    from sightd.backends.opencl.tuning.tuner import Tuner

    with driver_errors(f"preparing {device.name}"):
        context, tuner = context_for(device), Tuner(device, options.gpu_memory)
        if options.gpu_tuning:
            tuner.tune(context, plan.jobs, options.gpu_tuning)
        program = OpenclProgram(context, plan, select(plan, device, options.gpu_memory, tuner.timings_of, context.runs))
    DeviceCache(device).prune()
    return program
