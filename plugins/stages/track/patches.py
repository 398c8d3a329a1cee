"""Small grey pictures, and whether two show the same thing in any light."""

import math

import numpy as np

from sightd.core.overlap import Numbers
from sightd.core.records import Box, Floats
from sightd.plugins.stages.track.appearance import Pixels

# Standard deviations. A flatter patch shows only noise.
_MIN_CONTRAST, _MIN_EDGE_CONTRAST = 1.0, 0.5
SAME = 0.8
_MAX_NOISE = 10.0
"""Levels of grey."""


def read_patch(pixels: Pixels, box: Box, steps: Numbers) -> Floats:
    """Each cell is the mean of four samples, so a side has half as many cells as there are steps."""
    fine = pixels.grey(box, steps, steps).astype(np.float32)
    rows = fine[::2] + fine[1::2]
    return ((rows[:, ::2] + rows[:, 1::2]) / 4).astype(np.float32)


def show_the_same(one: Floats, other: Floats, least: float = SAME) -> bool:
    """Under infrared, dark paint may turn bright, but the edges stay where they were."""
    return correlate(one, other, least) or correlate(_edges(one), _edges(other), least, _MIN_EDGE_CONTRAST)


def correlate(one: Floats, other: Floats, least: float = SAME, least_contrast: float = _MIN_CONTRAST) -> bool:
    """By normalised correlation, which gain and offset leave alone. Cells that are NaN in `one` are left out."""
    one, other = one.ravel(), other.ravel()
    if math.isnan(one.sum()):
        known = ~np.isnan(one)
        one, other = one[known], other[known]
    if not one.size:
        return False
    one, other = one - one.sum() / one.size, other - other.sum() / other.size
    energies = float(one @ one), float(other @ other)
    is_flat = min(energies) < least_contrast**2 * one.size
    return not is_flat and float(one @ other) >= least * math.sqrt(energies[0] * energies[1])


def differ_by_noise(one: Floats, other: Floats) -> bool:
    """Whether, at the contrast of the dimmer, no cell is further from its twin than a sensor's noise would put it."""
    dim, bright = sorted((it - it.mean() for it in (one, other)), key=np.std)
    return bool(np.abs(dim * bright.std() - bright * dim.std()).max() < _MAX_NOISE * bright.std())


def _edges(patch: Floats) -> Floats:
    corner = patch[:-1, :-1]
    strength: Floats = np.sqrt(np.hypot(patch[1:, :-1] - corner, patch[:-1, 1:] - corner))
    return strength
