"""A camera's one background model. The motion gate updates it, and the tracker reads it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sightd.core.records import Floats, Frame
from sightd.core.rules import Polygon
from sightd.imaging.blur import blur
from sightd.imaging.morphology import Mask, dilate, erode, polygon_mask
from sightd.imaging.thumbnail import Shorts, thumbnail
from sightd.plugins.stages.motion.change import LEVEL, Change, ChangeDetector
from sightd.plugins.stages.motion.ground import Ground

ABSORB_SECONDS = 2.0  # Whatever has differed for this long becomes part of the average.
_DRIFT_SECONDS = 5.0
_SETTLING_SECONDS = 0.5
# The average starts anew when the light changes by this many levels, or this share of the view changes at once.
NEW_LIGHT, _NEW_VIEW = 24.0, 0.6


@dataclass(frozen=True)
class Motion:
    cells: Mask | None
    """Those that move, without specks. None if there are none."""
    summary: str
    is_restart: bool = False


def picture_of(frame: Frame) -> Shorts:
    return blur(thumbnail(frame))


class BackgroundModel:
    """A running average of the view, which shows what moves, and the ground, which shows what came and what left."""

    def __init__(self, picture: Shorts, time: float, masks: Sequence[Polygon] = (), strictness: float = 1) -> None:
        self.picture, self._started_at = picture, time
        self.watched = ~polygon_mask(masks, (picture.shape[2], picture.shape[1]))
        self.changes = ChangeDetector(picture, self.watched, strictness)
        self.ground = Ground(picture.shape[1:])
        self._restart(picture, time)

    def update(self, picture: Shorts, time: float) -> Motion:
        change = self.changes.compare(picture, self._mean.astype(np.int16))
        watched = change.cells & self.watched
        changed = int(np.count_nonzero(watched))
        if reason := self._reason_to_restart(change, changed, time):
            self.changes.learn_noise(picture, time - self._time)
            self._restart(picture, time)
            return Motion(None, f"{reason}, which is not motion", is_restart=True)
        cells = without_specks(watched)
        self._learn(picture, time, cells)
        share = changed / watched.size
        return Motion(
            cells, f"{share:.2%} of the picture differs from the background by over {change.threshold:.1f} levels"
        )

    def skip(self, picture: Shorts, time: float) -> None:
        """Learns from a frame in which the same cells differ as in the last one."""
        self._learn(picture, time, self._moving if self._moving is not None and self._moving.any() else None)

    def grey(self) -> Floats:
        levels: Floats = self.picture[0] * np.float32(1 / LEVEL)
        return levels

    def _restart(self, picture: Shorts, time: float) -> None:
        self.picture, self._mean, self._time = picture, picture.astype(np.float32), time
        self._last_clear = np.full(picture.shape[1:], time)
        self._moving: Mask | None = None

    def _reason_to_restart(self, change: Change, changed: int, time: float) -> str | None:
        if time - self._started_at < _SETTLING_SECONDS:
            return f"the camera is in its first {_SETTLING_SECONDS:g} s"
        if change.colour_switched:
            return "the picture switched between colour and grey"
        if change.light > NEW_LIGHT:
            return f"the light changed by {change.light:.0f} levels"
        if changed > _NEW_VIEW * (watched := np.count_nonzero(self.watched)):
            return f"{changed / watched:.0%} of the view changed at once"
        return None

    def _learn(self, picture: Shorts, time: float, moving: Mask | None) -> None:
        """Moving cells are left out, so that a passer-by leaves no trail."""
        self.changes.learn_noise(picture, time - self._time)
        weight: np.float32 | Floats = np.float32(-math.expm1((self._time - time) / _DRIFT_SECONDS))
        self.picture, self._time, self._moving = picture, time, None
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


def without_specks(cells: Mask) -> Mask | None:
    cores = erode(cells)
    return dilate(cores) if cores.any() else None
