"""Describes a box by colour histograms of four stripes, which tell objects apart after they meet."""

import numpy as np

from sightd.core.overlap import Numbers
from sightd.core.records import Floats
from sightd.plugins.stages.pixels import Pixels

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


def describe(pixels: Pixels, boxes: Numbers) -> Floats:
    """Returns a unit vector for each box. The product of two is their histograms' Bhattacharyya coefficient."""
    values = pixels.yuv(boxes, _ACROSS, _DOWN)
    starts = np.arange(len(boxes))[:, None] * _LENGTH + _STRIPE_STARTS
    bins = np.concatenate([table.take(levels) + starts for table, levels in zip(_BINS_BY_CHANNEL, values, strict=True)])
    counts = np.bincount(bins.ravel(), minlength=len(boxes) * _LENGTH).astype(np.float32)
    histograms: Floats = np.sqrt(counts.reshape(-1, _BINS) @ _SPREAD).reshape(-1, _LENGTH)
    return histograms


def differences(remembered: Floats, seen: Floats) -> Floats:
    """Returns Hellinger distances from 0 to 1. The remembered rows are averages, so they are normalised first."""
    lengths = np.sqrt(np.einsum("ij,ij->i", remembered, remembered))
    distances: Floats = np.sqrt(np.maximum(1 - remembered @ seen.T / lengths[:, None], 0))
    return distances


def difference(remembered: Floats, seen: Floats) -> float:
    return float(differences(remembered[None], seen[None] / np.linalg.norm(seen)).item())
