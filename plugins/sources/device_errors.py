"""Says why a device node cannot be used, and what is likely to fix it."""

import errno
import grp
import os
from pathlib import Path

DEVICES = Path("/dev")
KERNEL_NODES = Path("/sys/class/video4linux")

_HIDDEN = "the kernel has a camera, but a sandbox hides it: drop PrivateDevices=, or pass the device to the container"
_ADVICE = {
    errno.ENOENT: "is the camera plugged in? /dev/v4l/by-id/ has names that do not change",
    errno.ENODEV: "the camera was unplugged",
    errno.ENXIO: "the camera was unplugged",
    errno.EPERM: "a sandbox forbids it: allow it in the service's DeviceAllow=, or pass the device to the container",
    errno.ENOTTY: "it is not a V4L2 device",
    errno.ENOSPC: "the USB bus is full: set format: MJPG or a smaller resolution, or use another port",
    errno.ENOMEM: "there is no memory for its buffers: set a smaller resolution",
    errno.EIO: "check the camera's cable and power",
}


def describe_fault(path: str, cause: OSError) -> str:
    node = Path(os.path.realpath(path))
    named = f"{path} ({node})" if os.path.islink(path) else path
    return f"{named}: {cause.strerror}; {_advice(node, cause.errno or 0)}"


def why_no_camera() -> str | None:
    """libcamera skips the nodes that it cannot open, so a forbidden camera looks like an absent one."""
    for node in sorted([*DEVICES.glob("media[0-9]*"), *DEVICES.glob("v4l-subdev[0-9]*")]):
        try:
            os.close(os.open(node, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY))
        except PermissionError as cause:
            return describe_fault(str(node), cause)
        except OSError:
            continue
    return why_hidden()


def why_hidden(name: str = "") -> str | None:
    """Detects a sandbox with its own /dev, which still shows the kernel's list. `name` is a node that was not found."""
    known = [node.name for node in KERNEL_NODES.glob("*")]
    return _HIDDEN if name in known or (known and not any(os.path.exists(DEVICES / name) for name in known)) else None


def _advice(node: Path, number: int) -> str:
    if number == errno.ENOENT and (hidden := why_hidden(node.name)):
        return hidden
    if number == errno.EBUSY:
        return f'another program is using the camera; "fuser -v {node}" names it'
    if number == errno.EACCES:
        return _permission_advice(node)
    return _ADVICE.get(number, "the driver reported a fault")


def _permission_advice(node: Path) -> str:
    group = "video"
    try:
        if node.is_char_device():
            if not (owner := node.stat().st_gid):
                return 'it belongs to root alone: give it GROUP="video", MODE="0660" in a udev rule'
            group = grp.getgrgid(owner).gr_name
    except (OSError, KeyError):
        pass
    return f'add this user to the group "{group}", and log in again'
