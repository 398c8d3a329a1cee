"""Blurs small pictures with integer arithmetic."""

import numpy as np

from sightd.imaging.thumbnail import Shorts

BLUR_GAIN = 16


def blur(planes: Shorts) -> Shorts:
    """Applies a 3x3 Gaussian to the last two axes, repeating the edges. The result is scaled by `BLUR_GAIN`."""
    *others, rows, columns = planes.shape
    padded = np.empty((*others, rows + 2, columns + 2), np.int16)
    padded[..., 1:-1, 1:-1] = planes
    padded[..., 1:-1, 0], padded[..., 1:-1, -1] = planes[..., 0], planes[..., -1]
    padded[..., 0, :], padded[..., -1, :] = padded[..., 1, :], padded[..., -2, :]
    # On the flattened array, each sum is a single NumPy loop and not one for every row.
    flat = padded.reshape(-1)
    for neighbour in (1, columns + 2):
        pairs = flat[:-neighbour] + flat[neighbour:]
        np.add(pairs[:-neighbour], pairs[neighbour:], out=flat[: -2 * neighbour])
    return padded[..., :rows, :columns].copy()
