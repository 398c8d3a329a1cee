"""A small grey patch of a parked object, with which later frames are compared."""

import numpy as np

from sightd.core.records import Box
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.pixels import Pixels, are_similar, correlate, differ_by_noise

_SIDE = 16
_SAMPLES = np.linspace(0.1, 0.9, 2 * _SIDE)
_CENTRES = _SAMPLES.reshape(_SIDE, 2).mean(axis=1)
_MIN_CELLS = 3
_IDENTICAL_CORRELATION = 0.95


class Template:
    def __init__(self, pixels: Pixels, box: Box, time: float, background: BackgroundModel) -> None:
        self.box, self.time = box, time
        self._patch = pixels.patch(box, _SAMPLES)
        self.has_background = background.shows_through(box, pixels) is False  # Known, and unlike the object.

    def is_unchanged(self, pixels: Pixels, part: Box | None = None) -> bool:
        then, now = self._patch, pixels.patch(self.box, _SAMPLES)
        if part:
            x0, y0, x1, y1 = self.box
            left, right = np.searchsorted(x0 + (x1 - x0) * _CENTRES, (part[0], part[2]))
            top, bottom = np.searchsorted(y0 + (y1 - y0) * _CENTRES, (part[1], part[3]))
            then, now = then[top:bottom, left:right], now[top:bottom, left:right]
        return min(then.shape) >= _MIN_CELLS and are_similar(then, now)

    def is_identical(self, pixels: Pixels) -> bool:
        """This is strict enough that two people do not match just because the ground behind them does."""
        then, now = self._patch, pixels.patch(self.box, _SAMPLES)
        return correlate(then, now, _IDENTICAL_CORRELATION) or (correlate(then, now) and differ_by_noise(then, now))

    def is_empty(self, pixels: Pixels, background: BackgroundModel) -> bool:
        return self.has_background and bool(background.shows_through(self.box, pixels))
