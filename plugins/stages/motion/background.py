"""A running average of what the scene looks like when nothing moves in it."""

import math

import numpy as np

from sightd.core.records import Floats
from sightd.imaging.morphology import Mask
from sightd.imaging.thumbnail import Shorts

ABSORB_SECONDS = 2.0  # Whatever has differed for this long becomes part of the background.
_DRIFT_SECONDS = 5.0


class Background:
    def __init__(self, picture: Shorts, time: float) -> None:
        self._mean, self._time = picture.astype(np.float32), time
        self._last_clear = np.full(picture.shape[1:], time)
        self._moving: Mask | None = None

    @property
    def picture(self) -> Shorts:
        return self._mean.astype(np.int16)

    def learn(self, picture: Shorts, time: float, moving: Mask | None) -> None:
        """Moving cells are left out, so that a passer-by leaves no trail."""
        weight: np.float32 | Floats = np.float32(-math.expm1((self._time - time) / _DRIFT_SECONDS))
        self._time, self._moving = time, None
        if moving is None:
            self._last_clear.fill(time)
        else:
            stayed = self._last_clear < time - ABSORB_SECONDS
            weight = ~moving * weight
            weight[stayed & moving] = 1
            self._last_clear[stayed | ~moving] = time
            self._moving = moving & ~stayed
        step = picture.astype(np.float32)
        step -= self._mean
        step *= weight
        self._mean += step

    def learn_unchanged(self, picture: Shorts, time: float) -> None:
        """Learns from a skipped frame, in which the same cells differ as in the last one."""
        self.learn(picture, time, self._moving if self._moving is not None and self._moving.any() else None)
