"""Builds the report. Each section is a dict with its name under `section`, and `ok` false if something failed."""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sightd.backends.opencl import sysfs
from sightd.backends.opencl.device import Device
from sightd.backends.opencl.discovery import DeviceList, best_of
from sightd.backends.options import compile_options
from sightd.backends.protocols import Precision
from sightd.backends.registry import GPU_BACKEND, backend_names
from sightd.backends.selection.gpu_presence import reason_to_skip_gpu
from sightd.core.errors import DeviceError, SightdError
from sightd.core.files import cache_root
from sightd.core.messages import describe_problems
from sightd.core.state import daemon_state, is_writable
from sightd.daemon.control import running_daemons
from sightd.daemon.ipc.function_worker import FunctionWorker
from sightd.daemon.tools.doctor.drivers import check_backend, report_devices
from sightd.daemon.tools.doctor.health import board_health
from sightd.daemon.tools.doctor.probe import cameras_to_probe, probe
from sightd.models.runtime_model import describe_devices
from sightd.plugins.registry import RUNTIMES
from sightd.plugins.sources.discovery import scan_cameras

Section = dict[str, Any]


def examine(show: Callable[[Section], None]) -> None:
    """Shows each section as soon as it is known."""

    async def run() -> None:
        async with contextlib.aclosing(FunctionWorker()) as worker:
            devices, section = await _opencl(worker)
            show(section)
            show(_cache())
            show(await _backends(worker, devices))
            if RUNTIMES.names():
                show(await _runtimes(worker))
            show(await _cameras(worker))
            show(board_health())
            show(daemon_health())

    asyncio.run(run())


def examine_sources(targets: Sequence[str], show: Callable[[Section], None]) -> None:
    for camera in cameras_to_probe(targets):
        show(asyncio.run(probe(camera)))


def daemon_health() -> Section:
    daemons, folder = running_daemons(), daemon_state()
    ok = not any(map(describe_problems, daemons))
    return {"section": "daemons", "ok": ok, "daemons": daemons, "path": str(folder), "writable": is_writable(folder)}


async def _runtimes(worker: FunctionWorker) -> Section:
    """A device that is missing is no failure, since a configuration need not use the runtime."""
    runtimes = []
    for name in RUNTIMES.names():
        try:
            (nodes, warnings), failure = await worker.call(partial(describe_devices, name)), None
        except SightdError as error:
            nodes, warnings, failure = [], [], str(error)
        runtimes.append({"runtime": name, "failure": failure, "devices": nodes, "warnings": warnings})
    return {"section": "runtimes", "ok": not any(runtime["failure"] for runtime in runtimes), "runtimes": runtimes}


async def _cameras(worker: FunctionWorker) -> Section:
    try:
        (found, problems), failure = await worker.call(scan_cameras), None
    except SightdError as error:
        found, problems, failure = [], [], f"listing the cameras failed: {error}"
    cameras = [{"source": camera.address, "description": camera.description} for camera in found]
    return {"section": "cameras", "ok": failure is None, "failure": failure, "cameras": cameras, "warnings": problems}


async def _opencl(worker: FunctionWorker) -> tuple[list[Device], Section]:
    found, failure, advice = DeviceList(), None, []
    try:
        found = await worker.call(report_devices)
    except DeviceError as error:
        failure = f"listing the devices failed: {error}"
        advice = ["to find the driver at fault, set OCL_ICD_VENDORS to each file in /etc/OpenCL/vendors in turn"]
    except SightdError as error:
        advice = [str(error)]
    best = best_of(found.devices) if found.devices else None
    has_gpu = best is not None and best.is_gpu
    why_not = reason_to_skip_gpu(None) if has_gpu else "OpenCL lists no GPU"
    return found.devices, {
        "section": "opencl",
        "ok": failure is None,
        "failure": failure,
        "devices": [_device_facts(device) for device in found.devices],
        "left_out": found.left_out,
        "chosen": best and best.index,
        "auto_considers": why_not is None,
        "auto_reason": why_not,
        "advice": advice if has_gpu or failure else advice + sysfs.advice(),
    }


def _device_facts(device: Device) -> dict[str, Any]:
    return {
        "number": device.index,
        "name": device.name,
        "platform": device.platform,
        "driver": device.driver,
        "type": "gpu" if device.is_gpu else "cpu",
        "fp16": device.has_fp16,
        "compute_units": device.compute_units,
        "memory_bytes": device.memory_bytes,
        "shares_memory": device.shares_memory,
        "max_buffer_bytes": device.max_buffer_bytes,
        "max_work_group": device.max_group,
        "local_bytes": device.local_bytes,
    }


def _cache() -> Section:
    """Checks that the cache is writable. Without it every start is slower, but nothing fails."""
    folder, problem = cache_root() / "opencl", None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")
    except OSError as cause:
        problem = cause.strerror or str(cause)
    return {"section": "cache", "ok": True, "path": str(folder.parent), "writable": not problem, "reason": problem}


async def _backends(worker: FunctionWorker, devices: list[Device]) -> Section:
    targets: list[tuple[str, int | None]]
    targets = [(name, None) for name in backend_names() if name not in ("auto", "numpy", GPU_BACKEND)]
    targets += [(GPU_BACKEND, device.index) for device in devices]
    checks = []
    for name, device in targets:
        checks.append(await _check(worker, name, device, "fp32"))
        # A CPU may lack an instruction set, but a device that is listed should work.
        if device is not None and checks[-1]["result"] == "unavailable":
            checks[-1]["result"] = "failed"
        # Most backends have no fp16, which is not worth a line each.
        if checks[-1]["result"] == "passed":
            in_fp16 = await _check(worker, name, device, "fp16")
            checks += [in_fp16] if in_fp16["result"] != "unavailable" else []
    return {"section": "backends", "ok": all(check["result"] != "failed" for check in checks), "checks": checks}


async def _check(worker: FunctionWorker, name: str, device: int | None, precision: Precision) -> dict[str, Any]:
    try:
        outcome = await worker.call(partial(check_backend, name, compile_options(precision=precision, gpu=device)))
    except SightdError as error:
        outcome = {"result": "failed", "reason": str(error)}
    return {"backend": name, "device": device, "precision": precision, **outcome}
