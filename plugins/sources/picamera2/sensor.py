"""Chooses how much of a Raspberry Pi camera's sensor is seen.

Left alone, picamera2 takes the mode whose size is nearest to the output's, which often reads only the middle of the
sensor, and libcamera then crops that to the output's shape.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sightd.core.errors import SourceError
from sightd.core.records import Size

Window = tuple[int, int, int, int]
"""Left, top, width and height, in the sensor's own pixels."""

# A binned mode may lose a few rows.
_FULL_VIEW = 0.99


@dataclass(frozen=True)
class SensorMode:
    size: Size
    bit_depth: int
    window: Window


def sensor_modes(camera: Any) -> list[SensorMode]:
    """A camera that is no raw sensor has none. picamera2 then lists formats without windows, or fails to list any."""
    listed = [mode for mode in getattr(camera, "sensor_modes", ()) if "crop_limits" in mode]
    return [SensorMode(tuple(mode["size"]), mode["bit_depth"], tuple(mode["crop_limits"])) for mode in listed]


def choose_mode(modes: Sequence[SensorMode], resolution: Size, wanted: Size | None) -> SensorMode | None:
    """Without a `wanted` size: the smallest full-view mode that needs no enlarging, since binning gathers light."""
    ordered = sorted(modes, key=lambda mode: (_area(mode.size), -mode.bit_depth))
    if wanted:
        if found := next((mode for mode in ordered if mode.size == wanted), None):
            return found
        known = ", ".join(dict.fromkeys("{}x{}".format(*mode.size) for mode in ordered)) or "none"
        raise SourceError(f'"sensor_mode": this camera has no mode {wanted[0]}x{wanted[1]}; it has {known}')
    widest = max((_area(mode.window[2:]) for mode in modes), default=0)
    full = [mode for mode in ordered if _area(mode.window[2:]) >= _FULL_VIEW * widest]
    enough = (mode for mode in full if mode.size[0] >= resolution[0] or mode.size[1] >= resolution[1])
    return next(enough, max(full, key=lambda mode: _area(mode.size), default=None))


def fit_window(window: Window, resolution: Size) -> Size:
    """The largest size of the window's shape within `resolution`."""
    scale = min(resolution[0] / window[2], resolution[1] / window[3])
    # Rounded up, so that a sensor that is a hair off 4:3 still gives 640x480.
    width, height = (
        min(math.ceil(round(side * scale / 2, 3)) * 2, most) for side, most in zip(window[2:], resolution, strict=True)
    )
    return width, height


def check_crop(crop: Window, mode: SensorMode) -> None:
    """libcamera would silently move or shrink it."""
    spans = zip(crop[:2], crop[2:], mode.window[:2], mode.window[2:], strict=True)
    if not all(first <= start < start + length <= first + whole for start, length, first, whole in spans):
        raise SourceError(f'the control "ScalerCrop": it must lie within the sensor mode\'s {list(mode.window)}')


def _area(size: Size) -> int:
    return size[0] * size[1]
