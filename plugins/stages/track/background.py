"""Remembers the ground behind the objects, so that the tracker can tell when a parked one has left."""

import math

import numpy as np

from sightd.core.records import Box, Bytes, Floats, Size
from sightd.plugins.stages.track.pixels import Pixels, are_similar, correlate

_SIDE, _THUMBNAIL_SIDE = 128, 16
_STEPS, _THUMBNAIL_STEPS = ((np.arange(count) + 0.5) / count for count in (_SIDE, 2 * _THUMBNAIL_SIDE))
_LEARNING_SECONDS = 1.0
_MARGIN, _MIN_CELLS = 0.1, 24
_MIN_SPREAD, _NOISE = 16.0, 7.0  # In levels of grey.
_VIEW_CORRELATION = 0.5
_MIN_FREE_SHARE = 0.25


class BackgroundModel:
    """A grey picture that is renewed wherever no object is. Under an object, it shows the empty ground."""

    def __init__(self) -> None:
        self._picture = np.full((_SIDE, _SIDE), np.nan, np.float32)
        self._updated_at = -math.inf
        self._thumbnail: Floats | None = None
        self._has_had_contrast = False
        self.is_blank = False  # The picture has lost its contrast, as in the dark, so differences mean nothing.
        self.is_new = False  # The picture has little in common with the last one that had contrast.

    def update(self, pixels: Pixels, time: float, objects: list[Box]) -> None:
        thumbnail, size = pixels.patch((0, 0, *pixels.size), _THUMBNAIL_STEPS), pixels.size
        has_contrast = _has_contrast(thumbnail)
        # A view that was always plain is not a dark one.
        self.is_blank, self.is_new = self._has_had_contrast and not has_contrast, False
        if has_contrast:
            before, self._thumbnail = self._thumbnail, thumbnail
            if before is not None and not correlate(before, thumbnail, _VIEW_CORRELATION):
                self.is_new = _differ(_masked(before, objects, size), thumbnail)
        if not self.is_blank and time - self._updated_at >= _LEARNING_SECONDS:
            self._updated_at = time
            self._has_had_contrast = self._has_had_contrast or _has_contrast(_masked(thumbnail, objects, size))
            free = _masked(pixels.grey((0, 0, *size), _STEPS, _STEPS), objects, size)
            np.copyto(self._picture, free, where=~np.isnan(free))

    def shows_through(self, box: Box, pixels: Pixels) -> bool | None:
        """Whether the place looks as it did with no object in it, or None if that is not known."""
        rows, columns = _cells(box, pixels.size, _SIDE)
        then = self._picture[rows, columns]
        known = ~np.isnan(then)
        if np.count_nonzero(known) < max(_MIN_CELLS, then.size / 2):
            return None
        now = pixels.grey((0, 0, *pixels.size), _STEPS[columns], _STEPS[rows])[known].astype(np.float32)
        then = then[known]
        if correlate(then, now):
            return True
        # A plain wall correlates with nothing, but keeps its brightness.
        return not self.is_blank and float((now - then) @ (now - then)) <= _NOISE**2 * now.size


def _has_contrast(picture: Floats) -> bool:
    """A lamp or a printed clock in a black picture does not count."""
    levels = np.sort(picture[~np.isnan(picture)])
    extreme = len(levels) // 20
    return len(levels) > 0 and bool(levels[-1 - extreme] - levels[extreme] >= _MIN_SPREAD)


def _differ(before: Floats, now: Floats) -> bool:
    is_usable = float(np.isfinite(before).mean()) >= _MIN_FREE_SHARE and _has_contrast(before)
    return is_usable and not are_similar(before, now, _VIEW_CORRELATION)


def _masked(picture: Floats | Bytes, objects: list[Box], size: Size) -> Floats:
    """Returns a copy with NaN in and around the boxes."""
    free = picture.astype(np.float32)
    for x0, y0, x1, y1 in objects:
        across, down = _MARGIN * (x1 - x0), _MARGIN * (y1 - y0)
        free[_cells((x0 - across, y0 - down, x1 + across, y1 + down), size, len(free))] = np.nan
    return free


def _cells(box: Box, size: Size, side: int) -> tuple[slice, slice]:
    """Returns the rows and columns whose centres lie in the box."""
    (x0, y0, x1, y1), across, down = box, side / size[0], side / size[1]
    left, top, right, bottom = (max(0, round(edge)) for edge in (x0 * across, y0 * down, x1 * across, y1 * down))
    return slice(top, bottom), slice(left, right)
