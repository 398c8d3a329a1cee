"""The background model's memory of places: what lies under the objects, and what was there a while ago."""

import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from sightd.core.records import Box, Floats, Shape, Size
from sightd.plugins.stages.pixels import are_similar, correlate

_LEARNING_SECONDS = 1.0
_PAST_SECONDS, _PAST_PICTURES = 10.0, 4
_MARGIN, _MIN_CELLS = 0.1, 9
_MIN_SPREAD, _NOISE = 10.0, 7.0  # In levels of grey.
_VIEW_STEP, _VIEW_CORRELATION, _MIN_FREE_SHARE = 4, 0.5, 0.25


class Ground:
    """A grey picture that is renewed wherever no object is."""

    def __init__(self, shape: Shape) -> None:
        self._ground = self._now = np.full(shape, np.nan, np.float32)
        self._learnt_at = -math.inf
        self._past = deque[tuple[float, Floats]](maxlen=_PAST_PICTURES)
        self._view: Floats | None = None
        self._has_had_contrast = False
        self.is_dark = False
        """The picture has lost its contrast, so differences mean nothing."""
        self.is_new = False
        """The picture has little in common with the last one that had contrast."""

    def update(self, grey: Floats, time: float, objects: Iterable[Box], size: Size) -> None:
        free, view = np.ones(grey.shape, bool), grey[::_VIEW_STEP, ::_VIEW_STEP]
        for x0, y0, x1, y1 in objects:
            across, down = _MARGIN * (x1 - x0), _MARGIN * (y1 - y0)
            free[cells_in((x0 - across, y0 - down, x1 + across, y1 + down), size, grey.shape)] = False
        free_view, has_contrast = free[::_VIEW_STEP, ::_VIEW_STEP], _has_contrast(view)
        # A view that was always plain is not a dark one.
        self._now, self.is_dark, self.is_new = grey, self._has_had_contrast and not has_contrast, False
        if has_contrast:
            before, self._view = self._view, view
            if before is not None and not correlate(before, view, _VIEW_CORRELATION):
                is_usable = free_view.mean() >= _MIN_FREE_SHARE and _has_contrast(before[free_view])
                self.is_new = is_usable and not are_similar(
                    np.where(free_view, before, np.nan), view, _VIEW_CORRELATION
                )
        if not self.is_dark and time - self._learnt_at >= _LEARNING_SECONDS:
            self._learnt_at = time
            self._has_had_contrast = self._has_had_contrast or _has_contrast(view[free_view])
            np.copyto(self._ground, grey, where=free)
            if not self._past or time - self._past[-1][0] >= _PAST_SECONDS:
                self._past.append((time, grey))

    def was_there(self, box: Box, size: Size) -> bool:
        """Whether the place had the same pattern, in whatever light, in the oldest picture that is kept, and since.

        That one is not enough, since two visitors at a door have much the same outline. A passer-by may spoil another.
        """
        cells = cells_in(box, size, self._now.shape)
        now = self._now[cells]
        if len(self._past) < 2 or now.size < _MIN_CELLS:
            return False
        is_same = [are_similar(then[cells], now) for _, then in self._past]
        return is_same[0] and is_same.count(False) <= 1

    def shows_in(self, box: Box, size: Size) -> bool | None:
        """Whether the place looks as it did with no object in it, or None if that is not known."""
        cells = cells_in(box, size, self._ground.shape)
        known = ~np.isnan(self._ground[cells])
        if self.is_dark or np.count_nonzero(known) < max(_MIN_CELLS, known.size / 2):
            return None
        then, now = self._ground[cells][known], self._now[cells][known]
        # A plain wall correlates with nothing, but keeps its brightness.
        return correlate(then, now) or float((now - then) @ (now - then)) <= _NOISE**2 * now.size


def cells_in(box: Box, size: Size, shape: Shape) -> tuple[slice, slice]:
    """Returns the rows and columns that the box touches, of a picture of that shape."""
    (x0, y0, x1, y1), across, down = box, shape[1] / size[0], shape[0] / size[1]
    return slice(max(0, int(y0 * down)), math.ceil(y1 * down)), slice(max(0, int(x0 * across)), math.ceil(x1 * across))


def _has_contrast(levels: Floats) -> bool:
    """A lamp or a printed clock in a black picture does not count."""
    levels, extreme = np.sort(levels, None), levels.size // 20
    return levels.size > 0 and bool(levels[-1 - extreme] - levels[extreme] >= _MIN_SPREAD)
