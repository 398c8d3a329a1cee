"""Straightens a wide-angle or fisheye view.

The lens is taken to be equidistant: a point's distance from the picture's centre is in proportion to its angle from
the axis. The view is projected on an upright cylinder, which makes every vertical line straight and vertical. A flat
projection would straighten the other lines too, but it stretches the sides without bound and shrinks the middle.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Frame, FrameFormat, Size
from sightd.imaging.channels import channels_of
from sightd.imaging.frames import empty_frame, is_yuv
from sightd.imaging.pixel_kernels import MAX_MESH_PIXELS, MESH_CELL, MESH_UNIT, Mesh, PixelKernels

Doubles = NDArray[np.float64]

# A cylinder has no room for what is straight above or below.
_MAX_ELEVATION = math.radians(65)
# No lens sees further from its axis. Beyond it lie the black corners of a circular fisheye.
_MAX_OFF_AXIS = math.radians(100)
_SURVEY_POINTS = 361
_MIN_HEIGHT = 0.02


class CylinderView:
    """Maps the straightened picture to the lens's. `fov` spans the width, and `tilt` is downwards; both in degrees."""

    def __init__(self, lens_size: Size, fov: float, tilt: float) -> None:
        self.lens_size, self._tilt = lens_size, math.radians(tilt)
        self._focal = lens_size[0] / math.radians(fov)
        limit = math.tan(_MAX_ELEVATION)
        azimuths, drops = np.linspace(-math.pi, math.pi, _SURVEY_POINTS), np.linspace(-limit, limit, _SURVEY_POINTS)
        x, y = self._in_lens(*np.meshgrid(azimuths, drops))
        is_seen = (abs(x) <= lens_size[0] / 2) & (abs(y) <= lens_size[1] / 2)
        is_seen &= np.hypot(x, y) <= self._focal * _MAX_OFF_AXIS
        heights = is_seen.sum(axis=0)
        if heights.max() < _MIN_HEIGHT * _SURVEY_POINTS:
            raise ValueError("the camera looks too steeply down or up for so narrow a lens")
        # The frame's corners reach far to the sides. To keep them would shrink everything else for the detector.
        is_kept = heights >= heights.max() / 2
        azimuths, drops = azimuths[is_kept], drops[is_seen[:, is_kept].any(axis=1)]
        self._origin = float(azimuths[0]), float(drops[0])
        self._span = float(np.ptp(azimuths)), float(np.ptp(drops))
        # As sharp as the lens's centre, but with no more pixels than the frame has.
        scale = min(self._focal, math.sqrt(math.prod(lens_size) / math.prod(self._span)))
        width, height = (max(2, round(span * scale / 2) * 2) for span in self._span)
        self.size: Size = width, height

    def to_lens(self, across: Doubles, down: Doubles) -> tuple[Doubles, Doubles]:
        """Takes fractions of the straightened picture's sides, and gives fractions of the lens's."""
        x, y = self._in_lens(self._origin[0] + across * self._span[0], self._origin[1] + down * self._span[1])
        return 0.5 + x / self.lens_size[0], 0.5 + y / self.lens_size[1]

    def from_lens(self, across: Doubles, down: Doubles) -> tuple[Doubles, Doubles]:
        """The inverse of `to_lens`."""
        x, y = ((share - 0.5) * side / self._focal for share, side in zip((across, down), self.lens_size, strict=True))
        angle = np.hypot(x, y)
        shrink = np.sinc(angle / np.pi)
        x, (y, z) = x * shrink, _turn(y * shrink, np.cos(angle), self._tilt)
        azimuth, drop = np.arctan2(x, z), y / np.maximum(np.hypot(x, z), 1e-12)
        return (azimuth - self._origin[0]) / self._span[0], (drop - self._origin[1]) / self._span[1]

    def _in_lens(self, azimuth: Doubles, drop: Doubles) -> tuple[Doubles, Doubles]:
        """Takes an angle to the right and a drop below the horizon at a distance of 1. Gives pixels from the centre."""
        x, (y, z) = np.sin(azimuth), _turn(drop, np.cos(azimuth), -self._tilt)
        angle, direction = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
        return self._focal * angle * np.cos(direction), self._focal * angle * np.sin(direction)


def _turn(down: Doubles, ahead: Doubles, angle: float) -> tuple[Doubles, Doubles]:
    """Tips a direction downwards."""
    return down * math.cos(angle) + ahead * math.sin(angle), ahead * math.cos(angle) - down * math.sin(angle)


class Dewarper:
    """For frames of one format. Its result is upright, and valid until the next call."""

    def __init__(self, sample: Frame, fov: float, tilt: float, kernels: PixelKernels) -> None:
        layout, self._kernels = sample.format, kernels
        view = CylinderView(layout.upright_size, fov, tilt)
        pixels = "yuv420p" if is_yuv(layout.pixels) else "gray" if layout.pixels == "gray" else "rgb24"
        plain = FrameFormat(pixels, *view.size)
        self._result = empty_frame(replace(plain, matrix=layout.matrix, full_range=layout.full_range))
        self._targets = channels_of(self._result)
        pairs = zip(channels_of(sample), self._targets, strict=True)
        self._meshes = [_mesh(view, source.shape, target.shape) for source, target in pairs]
        black = 0 if layout.full_range or pixels == "rgb24" else 16
        self._fills = (black, 128, 128) if pixels == "yuv420p" else (black,) * len(self._targets)

    def dewarp(self, frame: Frame) -> Frame:
        for source, mesh, fill, target in zip(
            channels_of(frame), self._meshes, self._fills, self._targets, strict=True
        ):
            self._kernels.remap(source, mesh, fill, target)
        return self._result


def _mesh(view: CylinderView, source: tuple[int, ...], target: tuple[int, ...]) -> Mesh:
    """`source` and `target` are the shapes of one channel, which may be coarser than its picture."""
    down, across = ((np.arange(0, side + MESH_CELL, MESH_CELL) + 0.5) / side for side in target)
    places = np.stack(view.to_lens(*np.meshgrid(across, down)), axis=2) * source[::-1] - 0.5
    return np.asarray(np.rint(places.clip(-MAX_MESH_PIXELS, MAX_MESH_PIXELS) * MESH_UNIT), np.int32)
