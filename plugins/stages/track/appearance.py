"""What boxes look like: colour histograms of their stripes, from a fixed pattern of pixels."""

import numpy as np
from numpy.typing import NDArray

from sightd.core.overlap import Numbers
from sightd.core.records import Box, Bytes, Floats, Frame
from sightd.imaging.channels import channels_of
from sightd.imaging.frames import is_yuv

_STRIPES, _SAMPLES_PER_STRIPE, _BINS = 4, 16, 16
_LENGTH = _STRIPES * 3 * _BINS
_SAMPLES = _STRIPES * _SAMPLES_PER_STRIPE
# No two samples share a row or a column, as the golden ratio spreads them evenly. The sides are mostly background.
_ACROSS = 0.25 + 0.5 * (np.arange(_SAMPLES) * 0.618034 % 1)
_DOWN = np.linspace(0.06, 0.94, _SAMPLES)
_STRIPE_STARTS = np.repeat(np.arange(_STRIPES) * 3 * _BINS, _SAMPLES_PER_STRIPE)

_LEVELS = np.arange(256)
_BRIGHTNESS_BINS = (np.sqrt(_LEVELS / 256) * _BINS).astype(np.intp)
# Most things are nearly grey, so the bins are narrowest there.
_COLOUR_BINS = (_BINS / 2 * (1 + np.arcsinh((_LEVELS - 128) / 8) / np.arcsinh(129 / 8))).astype(np.intp)
_BINS_BY_CHANNEL = _BRIGHTNESS_BINS, _COLOUR_BINS + _BINS, _COLOUR_BINS + 2 * _BINS
# Each sample also counts for the bins beside its own, so that a slight change of light is a slight change here.
_SPREAD = np.exp(-(np.subtract.outer(np.arange(_BINS), np.arange(_BINS)) ** 2)).round(2).astype(np.float32)
_SPREAD /= _SPREAD.sum(axis=1, keepdims=True) * (3 * _SAMPLES)


class Pixels:
    """Reads a few pixels from one frame."""

    def __init__(self, frame: Frame) -> None:
        self._channels = channels_of(frame)
        self.size = frame.format.upright_size
        self._last_pixel = np.array(self.size * 2) - 0.5
        self._is_rgb = len(self._channels) == 3 and not is_yuv(frame.format.pixels)

    def grey(self, box: Box, across: Numbers, down: Numbers) -> Bytes:
        """A grid, at these fractions of the box's sides. Green stands in for brightness."""
        (rows,), (columns,) = self._indices(np.array([box]), across, down)
        grid: Bytes = self._channels[1 if self._is_rgb else 0][rows[:, None], columns]
        return grid

    def yuv(self, boxes: Numbers, across: Numbers, down: Numbers) -> list[Bytes]:
        """For each channel a row for each box, with the pixels at these pairs of fractions of its sides."""
        first, *others = self._channels
        rows, columns = self._indices(boxes, across, down)
        values = [first[rows, columns]]
        if not others:
            return values + [np.full_like(values[0], 128)] * 2
        rows >>= int(others[0].shape[0] < first.shape[0])
        columns >>= int(others[0].shape[1] < first.shape[1])
        values += [it[rows, columns] for it in others]
        if self._is_rgb:
            red, green, blue = (it.astype(np.float32) for it in values)
            y = 0.299 * red + 0.587 * green + 0.114 * blue
            return [it.astype(np.uint8) for it in (y, 128.5 + 0.56 * (blue - y), 128.5 + 0.71 * (red - y))]
        return values

    def _indices(self, boxes: Numbers, across: Numbers, down: Numbers) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        x0, y0, x1, y1 = np.minimum(np.maximum(boxes, 0), self._last_pixel).T[:, :, None]
        return (y0 + (y1 - y0) * down).astype(np.intp), (x0 + (x1 - x0) * across).astype(np.intp)


def describe(pixels: Pixels, boxes: Numbers) -> Floats:
    """A unit vector for each box. The product of two is their histograms' Bhattacharyya coefficient."""
    values = pixels.yuv(boxes, _ACROSS, _DOWN)
    starts = np.arange(len(boxes))[:, None] * _LENGTH + _STRIPE_STARTS
    bins = np.concatenate([table.take(it) + starts for table, it in zip(_BINS_BY_CHANNEL, values, strict=True)])
    counts = np.bincount(bins.ravel(), minlength=len(boxes) * _LENGTH).astype(np.float32)
    looks: Floats = np.sqrt(counts.reshape(-1, _BINS) @ _SPREAD).reshape(-1, _LENGTH)
    return looks


def differences(remembered: Floats, seen: Floats) -> Floats:
    """Hellinger distances from 0 to 1, a row for each remembered look. Those are averages, and so a little short."""
    lengths = np.sqrt(np.einsum("ij,ij->i", remembered, remembered))
    distances: Floats = np.sqrt(np.maximum(1 - remembered @ seen.T / lengths[:, None], 0))
    return distances
