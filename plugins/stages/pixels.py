"""Samples a frame's pixels, and tells whether two small grey patches show the same thing in any light."""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.core.overlap import Numbers
from sightd.core.records import Box, Bytes, Floats, Frame
from sightd.imaging.channels import channels_of
from sightd.imaging.frames import is_yuv

_MIN_CORRELATION = 0.8
# In levels of grey. A patch with a smaller standard deviation shows only noise.
_MIN_CONTRAST, _MIN_EDGE_CONTRAST = 1.0, 0.5


class Pixels:
    def __init__(self, frame: Frame) -> None:
        self._channels = channels_of(frame)
        self.size = frame.format.upright_size
        self._last_pixel = np.array(self.size * 2) - 0.5
        self._is_rgb = len(self._channels) == 3 and not is_yuv(frame.format.pixels)

    def grey(self, box: Box, across: Numbers, down: Numbers) -> Bytes:
        """Samples a grid at these fractions of the box's sides. In RGB frames, green stands in for brightness."""
        (rows,), (columns,) = self._indices(np.array([box]), across, down)
        grid: Bytes = self._channels[1 if self._is_rgb else 0][rows[:, None], columns]
        return grid

    def patch(self, box: Box, steps: Numbers) -> Floats:
        """Each cell is the mean of four samples, so a side has half as many cells as there are steps."""
        fine = self.grey(box, steps, steps).astype(np.float32)
        rows = fine[::2] + fine[1::2]
        return ((rows[:, ::2] + rows[:, 1::2]) / 4).astype(np.float32)

    def yuv(self, boxes: Numbers, across: Numbers, down: Numbers) -> list[Bytes]:
        """Samples each box at these pairs of fractions of its sides. Each channel has a row for each box."""
        first, *others = self._channels
        rows, columns = self._indices(boxes, across, down)
        values = [first[rows, columns]]
        if not others:
            return values + [np.full_like(values[0], 128)] * 2
        rows >>= int(others[0].shape[0] < first.shape[0])
        columns >>= int(others[0].shape[1] < first.shape[1])
        values += [channel[rows, columns] for channel in others]
        if self._is_rgb:
            red, green, blue = (channel.astype(np.float32) for channel in values)
            y = 0.299 * red + 0.587 * green + 0.114 * blue
            return [channel.astype(np.uint8) for channel in (y, 128.5 + 0.56 * (blue - y), 128.5 + 0.71 * (red - y))]
        return values

    def _indices(self, boxes: Numbers, across: Numbers, down: Numbers) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        x0, y0, x1, y1 = np.minimum(np.maximum(boxes, 0), self._last_pixel).T[:, :, None]
        return (y0 + (y1 - y0) * down).astype(np.intp), (x0 + (x1 - x0) * across).astype(np.intp)


def are_similar(one: Floats, other: Floats, minimum: float = _MIN_CORRELATION) -> bool:
    """Compares edges too: under infrared, dark paint may turn bright, but the edges stay where they were."""
    return correlate(one, other, minimum) or correlate(_edges(one), _edges(other), minimum, _MIN_EDGE_CONTRAST)


def correlate(one: Floats, other: Floats, minimum: float = _MIN_CORRELATION, contrast: float = _MIN_CONTRAST) -> bool:
    """Normalised correlation ignores brightness and contrast. Cells that are NaN in `one` are left out."""
    one, other = one.ravel(), other.ravel()
    if math.isnan(one.sum()):
        known = ~np.isnan(one)
        one, other = one[known], other[known]
    if not one.size:
        return False
    one, other = one - one.sum() / one.size, other - other.sum() / other.size
    energies = float(one @ one), float(other @ other)
    is_flat = min(energies) < contrast**2 * one.size
    return not is_flat and float(one @ other) >= minimum * math.sqrt(energies[0] * energies[1])


def _edges(patch: Floats) -> Floats:
    corner = patch[:-1, :-1]
    strength: Floats = np.sqrt(np.hypot(patch[1:, :-1] - corner, patch[:-1, 1:] - corner))
    return strength
