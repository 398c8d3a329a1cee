"""Finds the cameras that are plugged into this machine."""

import importlib.util
import logging
from dataclasses import dataclass

from sightd.core.errors import SourceError
from sightd.plugins.sources.device_errors import DEVICES, describe_fault, why_hidden
from sightd.plugins.sources.picamera2.source import import_picamera2
from sightd.plugins.sources.v4l2.device import Device
from sightd.plugins.sources.v4l2.source import PIXELS

log = logging.getLogger(__name__)

# These nodes capture, but are only parts of a camera that libcamera or an ISP puts together.
_PIPELINE_DRIVERS = ("bcm2835-isp", "pispbe", "rkcif", "rp1-cfe", "unicam")
_HDMI_INPUT_DRIVERS = ("rk_hdmirx", "snps_hdmirx")


@dataclass(frozen=True)
class FoundCamera:
    address: str
    description: str


def find_cameras() -> list[FoundCamera]:
    cameras, problems = scan_cameras()
    for problem in problems:
        log.warning("%s", problem)
    return cameras


def scan_cameras() -> tuple[list[FoundCamera], list[str]]:
    """Returns the cameras, and the problems that may have hidden others."""
    problems = [hidden] if (hidden := why_hidden()) else []
    return [*_pi_cameras(problems), *_v4l2_cameras(problems)], problems


def _pi_cameras(problems: list[str]) -> list[FoundCamera]:
    if importlib.util.find_spec("picamera2") is None:
        return []
    try:
        listed = import_picamera2().global_camera_info()
    except (SourceError, RuntimeError, OSError) as error:
        problems.append(f"cannot look for Raspberry Pi cameras: {error}")
        return []
    # libcamera lists USB cameras too, but they are read better as V4L2 devices.
    return [
        FoundCamera(f"picamera2:{number}", str(camera["Model"]))
        for number, camera in enumerate(listed)
        if "usb" not in str(camera["Id"]).lower()
    ]


def _v4l2_cameras(problems: list[str]) -> list[FoundCamera]:
    stable_names = {link.resolve(): link for link in DEVICES.glob("v4l/by-id/*")}
    found = []
    for node in sorted(DEVICES.glob("video[0-9]*"), key=lambda node: (len(node.name), node.name)):
        try:
            with Device(str(node)) as device:
                if _is_camera(device) and PIXELS.keys() & set(device.formats()):
                    found.append(FoundCamera(str(stable_names.get(node.resolve(), node)), device.card))
        except OSError as cause:
            problems.append(describe_fault(str(node), cause))
        except SourceError:
            continue
    return found


def _is_camera(device: Device) -> bool:
    # Rockchip's ISP has several outputs for one sensor, and a driver name for each version, such as rkisp_v6.
    if device.driver.startswith("rkisp_v"):
        return device.card == "rkisp_mainpath"
    return device.driver not in (*_PIPELINE_DRIVERS, *_HDMI_INPUT_DRIVERS)
