"""Finds the OpenCL devices, and picks one. One driver's fault hides no other's devices."""

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from sightd.backends.opencl import sysfs
from sightd.backends.opencl.device import Device
from sightd.core.errors import BackendError, excerpt
from sightd.core.registry import describe_fault

NO_GPU = "none"
"""The name that matches no device."""
_MIN_VERSION = (1, 2)


@dataclass
class DeviceList:
    devices: list[Device] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The reason for each platform or device that cannot be used."""


def has_pyopencl() -> bool:
    return find_spec("pyopencl") is not None


def find_devices() -> DeviceList:
    """Loads every registered driver. Raises `BackendError` if pyopencl cannot be used."""
    if not has_pyopencl():
        raise BackendError('pyopencl is not installed; run "pip install pyopencl" in sightd\'s environment', "backend")
    try:
        from sightd.backends.opencl.driver import cl
    except Exception as cause:
        raise BackendError(f"pyopencl does not load ({describe_fault(cause)}); install it again", "backend") from None

    found = DeviceList()
    try:
        platforms = cl.get_platforms()
    except cl.Error as cause:
        is_empty = "PLATFORM_NOT_FOUND_KHR" in str(cause)
        return DeviceList([], ["no OpenCL driver is registered, or none loads" if is_empty else describe_fault(cause)])
    for platform in platforms:
        _add_platform(platform, found)
    return found


def choose_device(name: str | None) -> Device:
    """Returns the device with this number or this text in its name. With no name, it returns the best device."""
    if name == NO_GPU:
        raise BackendError(f'gpu is "{NO_GPU}", which rules out every OpenCL device', "gpu")
    found = find_devices()
    if not found.devices:
        raise BackendError("; ".join(["there is no OpenCL device", *found.left_out, *sysfs.advice()]), "backend")
    if matching := [device for device in found.devices if name is None or _is_named(device, name)]:
        return best_of(matching)
    listed = ", ".join(f"{device.index} for {device.name} ({device.platform})" for device in found.devices)
    raise BackendError(f"no OpenCL device matches {excerpt(str(name))}; give a part of a name, or {listed}", "gpu")


def best_of(devices: list[Device]) -> Device:
    """Prefers a discrete GPU to an integrated one, whose compute units are much smaller, and a GPU to a CPU."""
    return max(devices, key=lambda device: (device.is_gpu, not device.shares_memory, device.compute_units))


def _is_named(device: Device, name: str) -> bool:
    if re.fullmatch("[0-9]+", name):
        return int(name) == device.index
    return name.lower() in f"{device.name} ({device.platform})".lower()


def _add_platform(platform: Any, found: DeviceList) -> None:
    from sightd.backends.opencl.driver import cl

    title = "a platform"
    try:
        title = platform.name.strip()
        handles = platform.get_devices()
    except (cl.Error, UnicodeError) as cause:
        if "DEVICE_NOT_FOUND" not in str(cause):
            found.left_out.append(f"{title} cannot list its devices ({describe_fault(cause)})")
            return
        handles = []
    if not handles:
        found.left_out.append(f"{title} has no devices")
    for handle in handles:
        try:
            if reason := _why_unusable(handle):
                found.left_out.append(f"{handle.name.strip()} of {title} {reason}")
            else:
                found.devices.append(_describe(len(found.devices), handle))
        except (cl.Error, UnicodeError) as cause:
            found.left_out.append(f"a device of {title} does not answer ({describe_fault(cause)})")


def _why_unusable(handle: Any) -> str | None:
    if not handle.available:
        return "is not available"
    if not handle.compiler_available:
        return "has no compiler"
    # OpenCL 1.0 cannot be asked for the version of its language.
    language = "1.0" if handle.version.startswith("OpenCL 1.0") else handle.opencl_c_version
    version = re.search(r"(\d+)\.(\d+)", language)
    if version and (int(version[1]), int(version[2])) < _MIN_VERSION:
        return f"has OpenCL C {version[0]}, and 1.2 is needed"
    return None


def _describe(index: int, handle: Any) -> Device:
    from sightd.backends.opencl.driver import cl

    return Device(
        index=index,
        name=handle.name.strip(),
        platform=handle.platform.name.strip(),
        driver=f"{handle.driver_version} ({handle.version})",
        # Oclgrind claims every type.
        is_gpu=bool(handle.type & cl.device_type.GPU) and not handle.type & cl.device_type.CPU,
        has_fp16="cl_khr_fp16" in handle.extensions.split(),
        compute_units=handle.max_compute_units,
        max_group=handle.max_work_group_size,
        max_group_sides=tuple(handle.max_work_item_sizes),
        local_bytes=handle.local_mem_size,
        has_fast_local=handle.local_mem_type == cl.device_local_mem_type.LOCAL,
        memory_bytes=handle.global_mem_size,
        max_buffer_bytes=handle.max_mem_alloc_size,
        shares_memory=bool(handle.host_unified_memory),
        handle=handle,
    )
