"""Finds GPUs in /dev and /sys without loading a driver, and says what each needs for OpenCL."""

import grp
import os
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path("/")
_OWN_NODES = {
    "mali[0-9]*": "mali",
    "nvidia[0-9]*": "nvidia",
    "galcore": "galcore",
    "kgsl-3d[0-9]": "kgsl",
    "dxg": "dxg",
}
# These have a render node too, but drive a display or an NPU.
_NOT_GPUS = ("rockchip-drm", "rknpu", "vgem", "vkms", "exynos-drm")
_RUSTICL_DRIVERS = {
    "panfrost": "panfrost",
    "panthor": "panfrost",
    "v3d": "v3d",
    "amdgpu": "radeonsi",
    "i915": "iris",
    "xe": "iris",
}
_WITHOUT_OPENCL = {"lima": "Mali-400 and 450 have", "vc4-drm": "the VideoCore IV of a Pi 3 or earlier has"}


@dataclass(frozen=True)
class GpuNode:
    path: Path
    driver: str
    """The name of the kernel driver, or empty if it is not known."""


def gpu_nodes(root: Path = _ROOT) -> list[GpuNode]:
    nodes = [GpuNode(path, driver) for name, driver in _OWN_NODES.items() for path in sorted(root.glob(f"dev/{name}"))]
    for path in sorted(root.glob("dev/dri/renderD*")):
        link = root / "sys/class/drm" / path.name / "device/driver"
        nodes.append(GpuNode(path, Path(os.readlink(link)).name.lower() if os.path.islink(link) else ""))
    return [node for node in nodes if node.driver not in _NOT_GPUS]


def advice(root: Path = _ROOT) -> list[str]:
    """Returns what to install or set when OpenCL lists no GPU."""
    nodes, libraries = gpu_nodes(root), _registered_libraries(root)
    steps = [step for node in nodes for step in (*_access_steps(node.path), *_driver_steps(node, libraries))]
    if not nodes:
        steps = [_absent_node_step(root)]
    if nodes and (vendors := os.environ.get("OCL_ICD_VENDORS")):
        steps.append(f"OCL_ICD_VENDORS limits the drivers to {vendors}; unset it to use all that are installed")
    return list(dict.fromkeys(steps))


def _registered_libraries(root: Path) -> str:
    """Returns the names and contents of the vendors' ICD files, in lower case."""
    folder = root / "etc/OpenCL/vendors"
    return " ".join(f"{path.name} {_read(path)}" for path in folder.glob("*.icd")).lower()


def _access_steps(path: Path) -> list[str]:
    # Unlike opening the node, this wakes no GPU. It heeds a unit's device list as well as the file's mode.
    if os.access(path, os.R_OK | os.W_OK) or not os.path.exists(path):
        return []
    status = path.stat()
    if status.st_mode & 0o006 == 0o006 or (status.st_mode & 0o060 == 0o060 and status.st_gid in os.getgroups()):
        return [f"{path} is barred to this process; allow it with DeviceAllow= in a unit, or --device in a container"]
    if not status.st_gid or status.st_mode & 0o060 != 0o060:
        rule = f'KERNEL=="{path.name}", GROUP="video", MODE="0660"'
        return [f"only root may open {path}; put {rule} in /etc/udev/rules.d/50-gpu.rules and restart"]
    group = next((entry.gr_name for entry in grp.getgrall() if entry.gr_gid == status.st_gid), status.st_gid)
    return [f'this user may not open {path}; run "sudo usermod --append --groups {group} $USER" and log in again']


def _driver_steps(node: GpuNode, libraries: str) -> list[str]:
    if node.driver in _RUSTICL_DRIVERS:
        return _rusticl_steps(node.driver, libraries)
    if node.driver in _WITHOUT_OPENCL:
        return [f"{_WITHOUT_OPENCL[node.driver]} no OpenCL that sightd can use, so there is nothing to install"]
    if node.driver == "mali" and "mali" in libraries:
        return [f"libmali is registered; it must exist, and be the build for this GPU and for {node.path}'s driver"]
    if node.driver == "mali":
        return [
            f"{node.path} needs libmali: install the board vendor's package for this GPU, "
            "and put the library's path in /etc/OpenCL/vendors/mali.icd"
        ]
    if node.driver == "nvidia" and "nvidia" in libraries:
        return ['NVIDIA\'s OpenCL is registered; see that "nvidia-smi" works and that /dev/nvidia-uvm exists']
    if node.driver == "nvidia":
        return [
            'NVIDIA\'s OpenCL is not registered: run "sudo apt install nvidia-opencl-icd", '
            'or in a container put "libnvidia-opencl.so.1" in /etc/OpenCL/vendors/nvidia.icd'
        ]
    return [f"{node.path} needs an OpenCL driver from its maker, with a file in /etc/OpenCL/vendors"]


def _rusticl_steps(kernel_driver: str, libraries: str) -> list[str]:
    name, steps = _RUSTICL_DRIVERS[kernel_driver], []
    if name == "v3d":
        steps.append("a Raspberry Pi's GPU is a VideoCore, not a Mali, and has far less arithmetic than its CPU")
    if name == "panfrost" and "mali" in libraries:
        steps.append(f"libmali cannot work with the kernel's {kernel_driver} driver; it needs the vendor's /dev/mali0")
    missing = []
    if "rusticl" not in libraries:
        missing.append(f'the {kernel_driver} driver needs Mesa\'s rusticl: run "sudo apt install mesa-opencl-icd"')
    if name not in os.environ.get("RUSTICL_ENABLE", ""):
        fp16_hint = ", and RUSTICL_FEATURES=fp16 for fp16" if name == "panfrost" else ""
        missing.append(f"rusticl hides a GPU until it is named: set RUSTICL_ENABLE={name}{fp16_hint}")
    return steps + (missing or [f"rusticl is enabled for {name}; this GPU may need a newer Mesa, such as Debian 13's"])


def _absent_node_step(root: Path) -> str:
    described = " ".join(map(_read, root.glob("sys/bus/platform/devices/*gpu*/of_node/compatible")))
    if "mali" in described and "utgard" not in described and "mali-4" not in described:
        return (
            "this board has a Mali, but there is neither /dev/mali0 nor a render node for it: load the kernel's "
            "panfrost, panthor or vendor module, or in a container pass the node in with --device"
        )
    return "there is no GPU device node, such as /dev/mali0 or /dev/dri/renderD128; a container needs it passed in"


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace") if path.is_file() else ""
    except OSError:
        return ""
