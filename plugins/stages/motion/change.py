"""Finds the cells that differ between two thumbnails, beyond noise and a change of light."""

import math
from dataclasses import dataclass

import numpy as np

from sightd.core.records import Floats
from sightd.imaging.blur import BLUR_GAIN
from sightd.imaging.morphology import Mask
from sightd.imaging.thumbnail import THUMBNAIL_GAIN, Shorts

LEVEL = THUMBNAIL_GAIN * BLUR_GAIN  # One of the 256 levels of grey, in a blurred thumbnail.
# A cell has changed when it differs by this many deviations of the measured noise, within these bounds in levels.
_DEVIATIONS, _MIN_THRESHOLD, _MAX_THRESHOLD = 5.0, 4.5, 40.0
_NOISE_STRIDE = 3  # After the blur, the noise of cells this far apart is independent.
_LOCAL_NOISE_SECONDS, _MAX_LOCAL_THRESHOLD = 10.0, 18.0
_SAMPLES = 400


@dataclass(frozen=True)
class Change:
    """The numbers are in levels of grey."""

    cells: Mask
    threshold: float
    light: float  # The largest shift of any level that the change of light caused.
    colour_switched: bool  # Only one picture is in colour, as when a camera turns to infrared.


class ChangeDetector:
    """`strictness` multiplies the thresholds, and light and noise are measured on the `watched` cells."""

    def __init__(self, first: Shorts, watched: Mask, strictness: float) -> None:
        self._strictness = strictness
        cells = np.flatnonzero(watched)
        # The golden ratio spreads the samples so that they never line up in columns.
        spread = np.sort(np.arange(_SAMPLES) * 0.6180339887 % 1)
        self._samples = cells[(spread * len(cells)).astype(np.intp)] if len(cells) else np.zeros(1, np.intp)
        self._neighbours = (self._samples + _NOISE_STRIDE) % watched.size
        self._previous, self._frames = first[0].reshape(-1), 0
        self._local_threshold = np.zeros(watched.size, np.float32)

    def learn_noise(self, picture: Shorts, seconds: float) -> None:
        """Some parts of a picture are noisier than most: its shadows, or a lit yard in a black night."""
        grey = picture[0].reshape(-1)
        step, self._previous = grey - self._previous, grey
        self._frames += 1
        # What neighbours share is light or an object, and not noise.
        roughness = np.abs(step[_NOISE_STRIDE:] - step[:-_NOISE_STRIDE]).astype(np.float32)
        # The mean gap between two normal values is 2 / sqrt(pi) of their deviation.
        roughness *= _DEVIATIONS * math.sqrt(math.pi) / 2
        roughness[roughness > _MAX_LOCAL_THRESHOLD * LEVEL] = _MAX_LOCAL_THRESHOLD * LEVEL
        learnt = self._local_threshold[:-_NOISE_STRIDE]
        learnt += (roughness - learnt) * min(0.25, max(1 / self._frames, seconds / _LOCAL_NOISE_SECONDS))

    def compare(self, picture: Shorts, reference: Shorts) -> Change:
        difference = picture - reference
        flat = difference.reshape(len(picture), -1)
        before = reference.reshape(len(picture), -1).take(self._samples, 1).astype(np.float32)
        moved = flat.take(self._samples, 1).astype(np.float32)
        gain, offset, light = _fit_light(before[0], moved[0])
        if light > LEVEL / 2:
            difference[0] -= (reference[0].astype(np.float32) * gain + offset).astype(np.int16)

        gaps = _medians(np.abs(flat.take(self._samples, 1).astype(np.float32) - flat.take(self._neighbours, 1)))
        tints = [0.0, *_medians(moved[1:]).tolist()]
        local = (self._local_threshold * self._strictness).astype(np.int16)
        over, thresholds = np.zeros(len(local), np.bool_), []
        for plane, gap, tint in zip(np.abs(flat, out=flat), gaps.tolist(), tints, strict=True):
            # The median gap between two normal values is 0.954 of their deviation.
            bounded = min(max(gap / 0.954 * _DEVIATIONS, _MIN_THRESHOLD * LEVEL), _MAX_THRESHOLD * LEVEL)
            noise = int(bounded * self._strictness)
            # Gamma, clipping and white balance bend what a line cannot follow, and more so the larger the change.
            slack = int(min(light + 2 * abs(tint), 255 * LEVEL))
            over |= (plane > noise + slack) & (plane > local + slack)
            thresholds.append(noise + slack)
        colour_switched = _colour_switched(before[1:], before[1:] + moved[1:])
        return Change(over.reshape(picture.shape[1:]), thresholds[0] / LEVEL, light / LEVEL, colour_switched)


def _fit_light(before: Floats, moved: Floats) -> tuple[float, float, float]:
    """Returns the light's gain, offset and largest effect. Medians keep objects from bending the fit."""
    order = before.astype(np.int16).argsort(kind="stable")
    before, moved, half = before[order], moved[order], len(order) // 2
    run, rise = before[len(order) - half :] - before[:half], moved[len(order) - half :] - moved[:half]
    # A pair of which one end is clipped in both pictures says nothing of the gain.
    clipped = (before[len(order) - half :] > 230 * LEVEL) & (np.abs(moved[len(order) - half :]) < LEVEL / 2)
    usable = run > 16 * LEVEL
    if np.count_nonzero(usable & ~clipped) > half / 3:
        usable &= ~clipped
    gain = float(_medians(rise[usable] / run[usable])) if np.count_nonzero(usable) > half / 5 else 0.0
    # No light turns a picture into its negative, and the bound keeps the line within 16 bits.
    gain = min(max(gain, -1.0), 0.5)
    offset = float(_medians(moved - gain * before))
    return gain, offset, max(abs(gain * float(level) + offset) for level in (before[0], before[-1]))


def _colour_switched(before: Floats, after: Floats) -> bool:
    fewer, more = sorted(np.count_nonzero(np.abs(colours) > 4 * LEVEL) for colours in (before, after))
    return bool(more > before.size / 8 and fewer < more / 10)


def _medians(values: Floats) -> Floats:
    """Works along the last axis, without the overhead of `np.median`."""
    middle, copy = values.shape[-1] // 2, values.copy()
    copy.partition(middle)
    return copy[..., middle]
