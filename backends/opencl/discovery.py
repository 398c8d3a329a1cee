"""Finds the OpenCL devices, and picks one."""

from typing import Any

from sightd.backends.opencl.device import Device
from sightd.core.errors import BackendError


def list_devices() -> list[Device]:
    from sightd.backends.opencl.driver import cl

    handles = [handle for platform in cl.get_platforms() for handle in platform.get_devices()]
    return [_describe(index, handle) for index, handle in enumerate(handles)]


def choose_device(name: str | None) -> Device:
    """The named device, else the best GPU, else any other."""
    devices = [it for it in list_devices() if name is None or name.lower() in f"{it.platform} {it.name}".lower()]
    if not devices:
        raise BackendError("there is no OpenCL device", "gpu")
    return max(devices, key=lambda it: it.is_gpu)


def _describe(index: int, handle: Any) -> Device:
    from sightd.backends.opencl.driver import cl

    return Device(
        index=index,
        name=handle.name.strip(),
        platform=handle.platform.name.strip(),
        driver=f"{handle.driver_version} ({handle.version})",
        # Oclgrind claims every type.
        is_gpu=bool(handle.type & cl.device_type.GPU) and not handle.type & cl.device_type.CPU,
        has_halves="cl_khr_fp16" in handle.extensions.split(),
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
