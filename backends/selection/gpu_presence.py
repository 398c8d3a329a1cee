"""Says whether there may be a GPU, without importing what tries one."""

import os

from sightd.backends.opencl import sysfs
from sightd.backends.opencl.discovery import NO_GPU, has_pyopencl

_DRIVER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES")


def reason_to_skip_gpu(gpu: str | None) -> str | None:
    """Returns why `auto` should not look for a GPU, or None. It loads no driver, which would cost 100 MB."""
    if gpu == NO_GPU:
        return f'gpu is "{NO_GPU}"'
    if os.environ.get("SIGHTD_NO_GPU", "") not in ("", "0"):
        return "SIGHTD_NO_GPU is set"
    if gpu is not None:
        return None
    if not (any(map(os.environ.get, _DRIVER_VARIABLES)) or sysfs.gpu_nodes()):
        return "there is no GPU device node, and gpu names no device"
    return None if has_pyopencl() else "pyopencl is not installed"
