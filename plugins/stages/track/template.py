"""The place where an object stands, and whether its pixels still show the same thing."""

import numpy as np

from sightd.core.records import Box
from sightd.plugins.stages.track.appearance import Pixels
from sightd.plugins.stages.track.background import BackgroundModel
from sightd.plugins.stages.track.patches import correlate, differ_by_noise, read_patch, show_the_same

_SIDE = 16
_SAMPLES = np.linspace(0.1, 0.9, 2 * _SIDE)
_CENTRES = _SAMPLES.reshape(_SIDE, 2).mean(axis=1)
_MIN_CELLS = 3
_IDENTICAL = 0.95


class Template:
    def __init__(self, pixels: Pixels, box: Box, time: float, scenery: BackgroundModel) -> None:
        self.box, self.time = box, time
        self._patch = read_patch(pixels, box, _SAMPLES)
        self.has_background = scenery.shows_through(box, pixels) is False
        """The scenery here is known, and can be told from the object."""

    def is_unchanged(self, pixels: Pixels, part: Box | None = None) -> bool:
        then, now = self._patch, read_patch(pixels, self.box, _SAMPLES)
        if part:
            x0, y0, x1, y1 = self.box
            left, right = np.searchsorted(x0 + (x1 - x0) * _CENTRES, (part[0], part[2]))
            top, bottom = np.searchsorted(y0 + (y1 - y0) * _CENTRES, (part[1], part[3]))
            then, now = then[top:bottom, left:right], now[top:bottom, left:right]
        return min(then.shape) >= _MIN_CELLS and show_the_same(then, now)

    def is_identical(self, pixels: Pixels) -> bool:
        """Strict enough that two figures do not pass for one by the ground that they share."""
        then, now = self._patch, read_patch(pixels, self.box, _SAMPLES)
        return correlate(then, now, _IDENTICAL) or (correlate(then, now) and differ_by_noise(then, now))

    def is_empty(self, pixels: Pixels, scenery: BackgroundModel) -> bool:
        return self.has_background and bool(scenery.shows_through(self.box, pixels))
