"""Prepares a camera's frames in the same way for the daemon and for a replay."""

from collections.abc import Callable
from dataclasses import replace

from sightd.config.schema import Camera
from sightd.core.records import TimedFrame
from sightd.imaging.pixel_kernels import PixelKernels
from sightd.imaging.preparation import Preparer


def preparer_for(camera: Camera) -> Callable[[TimedFrame], TimedFrame]:
    preparer = Preparer(camera.settings.preparation, load_pixel_kernels)
    return lambda timed: replace(timed, frame=preparer.prepare(timed.frame))


def load_pixel_kernels() -> PixelKernels:
    # Most cameras need none, and are spared cffi's memory.
    from sightd.backends.native.pixel_kernels import fastest_pixel_kernels

    return fastest_pixel_kernels()
