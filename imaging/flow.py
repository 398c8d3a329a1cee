"""Sparse optical flow by the pyramidal Lucas-Kanade method."""

import math

import numpy as np
from numpy.typing import NDArray

from sightd.core.records import Bytes, Floats
from sightd.imaging.pixel_kernels import PixelKernels

_MAX_SIDE = 800
_LEVELS = 5


class Pyramid:
    """A grey picture at a working size, and at each half of that. It keeps no reference to `grey`."""

    def __init__(self, grey: Bytes) -> None:
        self.reduction = math.ceil(max(grey.shape) / _MAX_SIDE)
        self.levels = [grey[:: self.reduction, :: self.reduction].copy()]
        while len(self.levels) < _LEVELS and min(self.levels[-1].shape) >= 4:
            fine = self.levels[-1].astype(np.uint16)
            rows = fine[:-1:2] + fine[1::2]
            self.levels.append(((rows[:, :-1:2] + rows[:, 1::2] + 2) // 4).astype(np.uint8))


def follow(
    before: Pyramid, after: Pyramid, points: Floats, guesses: Floats, sizes: Floats, kernels: PixelKernels
) -> Floats:
    """Returns how far each point has moved. All are rows of x and y, in the pixels of the original pictures.

    A point is searched for only at levels whose pixels are no larger than its entry in `sizes`. At coarser ones, a
    small object would be lost in its background.
    """
    shifts = guesses.astype(np.float32)
    for level in reversed(range(len(before.levels))):
        pixel = before.reduction << level
        chosen: NDArray[np.bool_] = (sizes >= pixel) | (level == 0)
        places = (points[chosen] / before.reduction + 0.5) / 2**level - 0.5
        refined = kernels.refine_flow(before.levels[level], after.levels[level], places, shifts[chosen] / pixel)
        shifts[chosen] = refined * pixel
    return shifts
